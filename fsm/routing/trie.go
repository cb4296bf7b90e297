package routing

import (
	"slices"
	"strings"

	"warren/fsm/sorted"
)

// fewChildren is how many a node may have without an index. Most have one.
const fewChildren = 8

// node is part of a trie, and holds the bindings whose path ends at it.
type node[B Binding[B]] struct {
	step     string // From its parent.
	position int    // Among its parent's children.
	children []*node[B]
	index    *sorted.Index[string, *node[B]] // Of the children, if they are many.
	bindings sorted.List[B]
}

// child returns nil if there is none for a step.
func (n *node[B]) child(step []byte) *node[B] {
	if n.index != nil {
		return sorted.LookupBytes(n.index, step)
	}
	for _, child := range n.children {
		if child.step == string(step) {
			return child
		}
	}
	return nil
}

func (n *node[B]) add(path []string, b B) {
	for _, step := range path {
		child := n.child([]byte(step))
		if child == nil {
			child = &node[B]{step: strings.Clone(step)} // It may outlive the key that it is part of.
			n.adopt(child)
		}
		n = child
	}
	n.bindings.Insert(b)
}

// remove also prunes the branch that only b needed.
func (n *node[B]) remove(path []string, b B) {
	var fork, branch *node[B]
	for _, step := range path {
		child := n.child([]byte(step))
		if fork == nil || len(n.children) > 1 || n.bindings.Len() > 0 {
			fork, branch = n, child
		}
		n = child
	}
	if n.bindings.Remove(b); n.bindings.Len() > 0 {
		return
	}
	n.bindings = sorted.List[B]{}
	if fork != nil && len(n.children) == 0 {
		fork.disown(branch)
	}
}

func (n *node[B]) adopt(child *node[B]) {
	child.position = len(n.children)
	n.children = append(n.children, child)
	if len(n.children) <= fewChildren {
		return
	}
	if n.index == nil {
		n.index = new(sorted.Index[string, *node[B]])
	}
	for _, added := range n.children[n.index.Len():] {
		n.index.Put(added.step, added)
	}
}

func (n *node[B]) disown(child *node[B]) {
	last := len(n.children) - 1
	n.children[last].position = child.position
	n.children[child.position] = n.children[last]
	if n.children = slices.Delete(n.children, last, last+1); last <= cap(n.children)/4 {
		n.children = append([]*node[B](nil), n.children...)
	}
	if last <= fewChildren {
		n.index = nil
	} else {
		n.index.Delete(child.step)
	}
}
