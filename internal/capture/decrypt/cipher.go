package decrypt

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/binary"
	"hash"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"
)

const (
	nonceLen = 12
	// explicitLen is the part of the nonce that TLS 1.2 with AES-GCM sends in each record.
	explicitLen = 8
	masterLen   = 48
)

// suite is what decryption needs to know of a cipher suite.
type suite struct {
	keyLen int
	chacha bool
	hash   func() hash.Hash
}

// suiteByID knows the AEAD suites of TLS 1.3, and those of TLS 1.2 with RSA, DHE and ECDHE.
func suiteByID(id uint16) (suite, bool) {
	switch id {
	case 0x1301, 0x009c, 0x009e, 0xc02b, 0xc02f:
		return suite{16, false, sha256.New}, true
	case 0x1302, 0x009d, 0x009f, 0xc02c, 0xc030:
		return suite{32, false, sha512.New384}, true
	case 0x1303, 0xcca8, 0xcca9, 0xccaa:
		return suite{32, true, sha256.New}, true
	}
	return suite{}, false
}

func (s suite) aead(key []byte) cipher.AEAD {
	if s.chacha {
		return must(chacha20poly1305.New(key))
	}
	return must(cipher.NewGCM(must(aes.NewCipher(key))))
}

// must is for calls that fail only on a wrong size, which a suite never gives them.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// expand is HKDF-Expand-Label with no context (RFC 8446, section 7.1).
func (s suite) expand(secret []byte, label string, size int) []byte {
	label = "tls13 " + label
	return must(hkdf.Expand(s.hash, secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size))
}

// opener13 returns the opener for a TLS 1.3 traffic secret.
func (s suite) opener13(secret []byte) *opener {
	return &opener{aead: s.aead(s.expand(secret, "key", s.keyLen)), iv: s.expand(secret, "iv", nonceLen), secret: secret}
}

// opener12 returns one side's opener for a TLS 1.2 master secret (RFC 5246, sections 5 and 6.3).
func (s suite) opener12(master []byte, clientRandom, serverRandom [32]byte, side int) *opener {
	ivLen := nonceLen - explicitLen
	if s.chacha {
		ivLen = nonceLen
	}
	mac := func(parts ...[]byte) []byte {
		h := hmac.New(s.hash, master)
		h.Write(slices.Concat(parts...))
		return h.Sum(nil)
	}
	seed := slices.Concat([]byte("key expansion"), serverRandom[:], clientRandom[:])
	var block []byte
	for a := mac(seed); len(block) < 2*(s.keyLen+ivLen); a = mac(a) {
		block = append(block, mac(a, seed)...)
	}
	return &opener{aead: s.aead(block[side*s.keyLen:][:s.keyLen]), iv: block[2*s.keyLen+side*ivLen:][:ivLen]}
}

// opener decrypts the records that one side sends under one key.
type opener struct {
	aead cipher.AEAD
	iv   []byte
	// secret is set for TLS 1.3, where the next key derives from it.
	secret []byte
	seq    uint64
	// nonce and header are kept here so that a record allocates nothing.
	nonce  [nonceLen]byte
	header [13]byte
}

// open decrypts a record into out, and returns its true type and its content.
func (o *opener) open(out, record []byte) (kind byte, content []byte, ok bool) {
	kind, additional, sealed := record[0], record[:headerLen], record[headerLen:]
	if len(sealed) < nonceLen-len(o.iv)+o.aead.Overhead() {
		return 0, nil, false
	}
	if len(o.iv) == nonceLen {
		o.nonce = [nonceLen]byte{}
		binary.BigEndian.PutUint64(o.nonce[nonceLen-8:], o.seq)
		subtle.XORBytes(o.nonce[:], o.nonce[:], o.iv)
	} else {
		sealed = sealed[copy(o.nonce[copy(o.nonce[:], o.iv):], sealed):]
	}
	if o.secret == nil {
		additional = append(binary.BigEndian.AppendUint64(o.header[:0], o.seq), record[:3]...)
		additional = binary.BigEndian.AppendUint16(additional, uint16(len(sealed)-o.aead.Overhead()))
	}
	content, err := o.aead.Open(out[:0], o.nonce[:], sealed, additional)
	if err != nil {
		return 0, nil, false
	}
	o.seq++
	if o.secret != nil { // TLS 1.3 puts the type after the content, and then pads with zeros.
		for kind = 0; kind == 0 && len(content) > 0; content = content[:len(content)-1] {
			kind = content[len(content)-1]
		}
	}
	return kind, content, true
}

// search opens a record that follows up to lost others.
func (o *opener) search(out, record []byte, lost uint64) (kind byte, content []byte, ok bool) {
	from := o.seq
	for ; o.seq <= from+lost; o.seq++ {
		if kind, content, ok = o.open(out, record); ok {
			return kind, content, true
		}
	}
	o.seq = from
	return 0, nil, false
}
