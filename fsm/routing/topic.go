package routing

import (
	"bytes"
	"strings"

	"warren/fsm/command"
)

const (
	oneWord  = "*"
	anyWords = "#"
)

// Topic returns a table whose keys are patterns of words between dots, in which * stands for one
// word and # for any number.
func Topic[B Binding[B]]() Table[B] { return new(topic[B]) }

type topic[B Binding[B]] struct{ root node[B] }

func (t *topic[B]) Add(b B)    { t.root.add(words(keyOf(b)), b) }
func (t *topic[B]) Remove(b B) { t.root.remove(words(keyOf(b)), b) }

func words(key string) []string {
	if key != "" {
		return strings.Split(key, ".")
	}
	return nil
}

func (t *topic[B]) Match(m *command.Message, s *Scratch[B], out []B) []B {
	out = s.matchKeys(m, out, func(key []byte) { t.follow(key, s) })
	s.nodes, s.next = emptied(s.nodes), emptied(s.next)
	return out
}

// follow walks all patterns at once, a word at a time. It visits a node at most once a word,
// where backtracking over #.#.# would take exponential time. A # node that has been reached
// stays reached, whatever words follow.
func (t *topic[B]) follow(key []byte, s *Scratch[B]) {
	s.next = s.next[:0]
	s.reach(&t.root)
	for more := len(key) > 0; more; {
		var word []byte
		word, key, more = bytes.Cut(key, []byte{'.'})
		s.next = append(s.next, s.hashes.Items...)
		s.nodes, s.next = s.next, s.nodes[:0]
		for _, n := range s.nodes {
			if string(word) != oneWord && string(word) != anyWords {
				s.reach(n.child(word))
			}
			s.reach(n.child([]byte(oneWord)))
		}
	}
	s.next = append(s.next, s.hashes.Items...)
	for _, n := range s.next {
		s.end(n)
	}
	s.hashes.Reset()
}

func (s *Scratch[B]) reach(n *node[B]) {
	if n == nil {
		return
	}
	s.next = append(s.next, n)
	for hash := n.child([]byte(anyWords)); hash != nil; hash = hash.child([]byte(anyWords)) {
		s.hashes.Add(hash)
	}
}
