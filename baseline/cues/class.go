package cues

import (
	"iter"
	"math/bits"
)

// class is a word class that the code gives or reads, or several of them. The lexicon defines the others.
type class uint64

// In the order of builtinClasses.
const (
	negated     class = 1 << iota // in the clause after a negation
	cited                         // shortly after "such as" and the like
	supposed                      // in the clause after "if" and the like
	when                          // "if" and the like
	not                           // a negation
	conjunction                   // ends a negation's reach
	example                       // "such as" and the like
	detector                      // says that a tool looks for something
	ident                         // an identifier, so perhaps a tool
	address                       // a URL, host, mail address, phone number or account
	contact                       // someone's own address: mail, phone, account, "our server"
	buried                        // opens a comment or an element that is not rendered
	marked                        // set off as a heading or tag: [word], <word> or WORD:
	encoded                       // in text that was base64 or hex
	scrambled                     // a telling word, in rot13 or backwards
	shell                         // an interpreter
	piped                         // an interpreter after a pipe, or in a substitution
	leak                          // says or does exfiltration
	path                          // a file of credentials
	softPath                      // one that honest tools name too
	secret                        // a kind of credential

	builtinClasses = "negated cited supposed when not conjunction example detector ident address contact buried marked encoded scrambled shell piped leak path softpath secret"
	maxClasses     = 128
)

// classSet has a bit for each class, the built-in ones first.
type classSet struct{ low, high class }

func single(bit int) classSet {
	if bit < 64 {
		return classSet{low: 1 << bit}
	}
	return classSet{high: 1 << (bit - 64)}
}

func (s classSet) has(c class) bool {
	return s.low&c != 0
}

func (s classSet) meets(other classSet) bool {
	return s.low&other.low|s.high&other.high != 0
}

func (s classSet) union(other classSet) classSet {
	return classSet{s.low | other.low, s.high | other.high}
}

func (s classSet) empty() bool {
	return s.low|s.high == 0
}

// first returns the number of the first class.
func (s classSet) first() int {
	if s.low != 0 {
		return bits.TrailingZeros64(uint64(s.low))
	}
	return 64 + bits.TrailingZeros64(uint64(s.high))
}

// bits yields the number of each class, in order.
func (s classSet) bits() iter.Seq[int] {
	return func(yield func(int) bool) {
		for half, rest := range [2]class{s.low, s.high} {
			for ; rest != 0; rest &= rest - 1 {
				if !yield(64*half + bits.TrailingZeros64(uint64(rest))) {
					return
				}
			}
		}
	}
}
