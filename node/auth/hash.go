package auth

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"hash"

	"golang.org/x/crypto/bcrypt"

	"warren/proto/adminpb"
)

const (
	bcryptMaxInput = 72
	saltSize       = 4
)

var saltedDigests = map[adminpb.Password_Algorithm]func() hash.Hash{
	adminpb.Password_SALTED_SHA256: sha256.New,
	adminpb.Password_SALTED_SHA512: sha512.New,
	adminpb.Password_SALTED_MD5:    md5.New,
}

// HashPassword returns a bcrypt hash of a password of any length.
func HashPassword(password string) ([]byte, error) {
	return bcrypt.GenerateFromPassword(bcryptInput(password), bcrypt.DefaultCost)
}

// bcryptInput digests a password that is longer than bcrypt reads, so that all of it counts.
func bcryptInput(password string) []byte {
	if len(password) <= bcryptMaxInput {
		return []byte(password)
	}
	sum := sha512.Sum384([]byte(password))
	return base64.StdEncoding.AppendEncode(nil, sum[:])
}

// maxCost keeps an imported hash from tying up the one hashing slot for seconds.
const maxCost = 14

// WellFormed reports whether a stored password is one that could be verified, or is empty.
func WellFormed(p *adminpb.Password) bool {
	if len(p.GetHash()) == 0 {
		return true
	}
	if digest := saltedDigests[p.Algorithm]; digest != nil {
		return len(p.Hash) == saltSize+digest().Size()
	}
	cost, err := bcrypt.Cost(p.Hash)
	return err == nil && cost <= maxCost
}

func verify(stored *adminpb.Password, password string) bool {
	digest := saltedDigests[stored.GetAlgorithm()]
	if digest == nil {
		return bcrypt.CompareHashAndPassword(stored.GetHash(), bcryptInput(password)) == nil
	}
	if len(stored.Hash) < saltSize {
		return false
	}
	h := digest()
	h.Write(stored.Hash[:saltSize])
	h.Write([]byte(password))
	return subtle.ConstantTimeCompare(h.Sum(nil), stored.Hash[saltSize:]) == 1
}
