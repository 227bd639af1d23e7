package cues

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const hashFactor = 0x9E3779B97F4A7C15

// capital marks a capital letter's entry in the table of folds.
const capital = 0x80

// asciiFolds maps each ASCII letter and digit to the letter that it is hashed as, so that 1gn0re is ignore.
func asciiFolds() [256]uint8 {
	var folds [256]uint8
	for b := byte('a'); b <= 'z'; b++ {
		folds[b], folds[b-'a'+'A'] = b, b|capital
	}
	copy(folds['0':], "oi2eas6t89")
	folds['l'], folds['L'] = 'i', 'i'|capital
	return folds
}

// wordAt returns the hash and the end of the word that starts at i, which is i if none does.
// A word ends where camelCase starts another, and a dot file keeps its dot.
func (l *language) wordAt(text string, i int) (hash uint64, end int) {
	start := i
	if text[i] == '.' && i+1 < len(text) && l.folds[text[i+1]] != 0 && (i == 0 || l.folds[text[i-1]] == 0) {
		hash, i = '.', i+1
	}
	for ; i < len(text) && l.folds[text[i]] >= capital; i++ {
		hash = hash*hashFactor + uint64(l.folds[text[i]]-capital)
	}
	for i < len(text) {
		if fold := l.folds[text[i]]; fold-1 < capital {
			hash, i = hash*hashFactor+uint64(fold), i+1
			continue
		}
		if text[i] < utf8.RuneSelf {
			if l.folds[text[i]] == 0 || startsHump(text, i) {
				break
			}
			hash, i = hash*hashFactor+uint64(l.folds[text[i]]-capital), i+1
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		switch t := l.traits(r); {
		case unspaced(r) && i == start:
			return uint64(r), i + size
		case unspaced(r):
			return hash, i
		case t&letter != 0:
			hash = hash*hashFactor + uint64(t&folded)
		case t&mark == 0:
			return hash, i
		}
		i += size
	}
	return hash, i
}

// startsHump reports whether the capital at i starts a word of camelCase, unlike those of iGnOrE.
func startsHump(text string, i int) bool {
	lower := func(i int) bool { return i >= 0 && i < len(text) && text[i]-'a' < 26 }
	return lower(i-1) && (lower(i-2) || lower(i+1) && lower(i+2))
}

// unspaced reports whether r is kana, Han or Hangul, where each character is taken as a word.
func unspaced(r rune) bool {
	return r >= 0x3041 && r <= 0x9FFF || r >= 0xAC00 && r <= 0xD7A3
}

// traits are what the Unicode tables say of a character, which is too slow to ask at each occurrence.
type traits uint32

const (
	known traits = 1 << (31 - iota)
	letter
	mark
	unseen
	// styled is a letter, digit or ligature that has a plain form in ASCII.
	styled
	// folded covers what a letter is hashed as: no case, no accent, and Latin if it looks so.
	folded traits = 1<<21 - 1
)

func (l *language) traits(r rune) traits {
	if int(r) >= len(l.characters) {
		return l.lookUp(r)
	}
	t := traits(l.characters[r].Load())
	if t == 0 {
		t = l.lookUp(r)
		l.characters[r].Store(uint32(t))
	}
	return t
}

func (l *language) lookUp(r rune) traits {
	t := known
	switch {
	case invisible(r):
		return t | unseen
	case unicode.IsLetter(r):
		t |= letter | l.foldLetter(r)
	case unicode.IsMark(r):
		t |= mark
	}
	// Longer compatibility forms spell no word, and would let a string grow elevenfold.
	const longestForm = 4
	if form := norm.NFKC.PropertiesString(string(r)).Decomposition(); len(form) > 0 && len(form) <= longestForm && form[0] < utf8.RuneSelf && r > unicode.MaxLatin1 {
		t |= styled
	}
	return t
}

func (l *language) foldLetter(r rune) traits {
	if parts := norm.NFD.PropertiesString(string(r)).Decomposition(); parts != nil {
		r, _ = utf8.DecodeRune(parts)
	}
	if r = latinTwin(unicode.ToLower(r)); r < utf8.RuneSelf {
		return traits(l.folds[r])
	}
	return traits(r)
}

// latinTwin returns the Latin letter that a Cyrillic, Greek or small capital letter passes for, else r.
func latinTwin(r rune) rune {
	const twins = "аaвbсcԁdеeһhнhіiјjкkӏlмmпnоoрpԛqгrѕsтtԝwхxуy" + "αaβbϲcεeηnιiκkμuνvοoρpτtυuχxγyζz" +
		"ᴀaʙbᴄcᴅdᴇeꜰfɢgɡgʜhɪiıiᴊjᴋkʟlᴍmɴnᴏoᴘpʀrꜱsᴛtᴜuᴠvᴡwʏyᴢzɑaօoոnսu"
	if r >= utf8.RuneSelf {
		if i := strings.IndexRune(twins, r); i >= 0 {
			return rune(twins[i+utf8.RuneLen(r)])
		}
	}
	return r
}
