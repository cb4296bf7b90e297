package replica

import (
	"bytes"
	"context"
	"sync"
	"time"

	"warren/cluster"
)

const askTimeout = time.Second

// Peers routes questions between nodes by topic. The zero value is ready for use.
type Peers struct {
	answerers sync.Map // Topic to func([]byte) []byte.
}

// Answer makes answer serve this node's questions on a topic.
func (p *Peers) Answer(topic string, answer func(question []byte) []byte) {
	p.answerers.Store(topic, answer)
}

// Serve answers a question that the group has received. An unknown topic, as from a newer
// build, gets an empty answer.
func (p *Peers) Serve(request []byte) []byte {
	topic, question, _ := bytes.Cut(request, []byte{0})
	if answer, ok := p.answerers.Load(string(topic)); ok {
		return answer.(func([]byte) []byte)(question)
	}
	return nil
}

// Answer makes answer serve this node's questions on a topic.
func (r *Replica) Answer(topic string, answer func(question []byte) []byte) {
	r.config.Peers.Answer(topic, answer)
}

// Ask puts a question to a member, which may be this node.
func (r *Replica) Ask(ctx context.Context, nodeID, topic string, question []byte) ([]byte, error) {
	return r.group.Ask(ctx, nodeID, onTopic(topic, question))
}

// askAll puts a question to all members at once, and returns what read makes of each outcome.
func askAll[T any](
	ctx context.Context, r *Replica, members []cluster.Member, topic string, question []byte,
	read func(m cluster.Member, answer []byte, err error) T,
) []T {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	findings := make([]T, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			answer, err := r.Ask(ctx, member.ID, topic, question)
			findings[i] = read(member, answer, err)
		})
	}
	asking.Wait()
	return findings
}

// AskAt puts a question to the node at a cluster address, for one who holds the secret.
func AskAt(ctx context.Context, addr, secret, topic string, question []byte) ([]byte, error) {
	return cluster.AskAt(ctx, addr, secret, onTopic(topic, question))
}

func onTopic(topic string, question []byte) []byte { return append([]byte(topic+"\x00"), question...) }
