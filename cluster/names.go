package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// label is a member's address in Raft's configuration. The transport goes by ID,
// which leaves this field free for the name under which the member joined.
func label(id, name string) raft.ServerAddress { return raft.ServerAddress(id + "/" + name) }

// renameMark stands in place of the stamp in an entry whose data is a member's new
// label. The configuration stays as it is, because Raft changes the address of a
// follower without synchronising with its replication.
var renameMark = []byte{0}

// renames maps IDs to the names that members have taken since they joined, as
// containers do with each new host name. Only the applier changes it, by copying.
type renames struct {
	atomic.Pointer[map[string]string]
}

func (r *renames) all() map[string]string {
	if names := r.Load(); names != nil {
		return *names
	}
	return nil
}

func (r *renames) rename(newLabel []byte) {
	id, name, _ := strings.Cut(string(newLabel), "/")
	names := map[string]string{}
	maps.Copy(names, r.all())
	names[id] = name
	r.Store(&names)
}

func (r *renames) keepOnly(configuration raft.Configuration) {
	names := maps.Clone(r.all())
	maps.DeleteFunc(names, func(id, _ string) bool { return !configured(configuration, id) })
	r.Store(&names)
}

func configured(configuration raft.Configuration, id string) bool {
	return slices.ContainsFunc(configuration.Servers, func(s raft.Server) bool { return string(s.ID) == id })
}

// members returns the latest configuration, without health, lag or addresses.
func (g *Group) members() []Member {
	var members []Member
	renamed := g.applier.names.all()
	for _, s := range g.raft.GetConfiguration().Configuration().Servers {
		id, name, _ := strings.Cut(string(s.Address), "/")
		members = append(members, Member{ID: id, Name: cmp.Or(renamed[id], name), Voter: s.Suffrage == raft.Voter, label: s.Address})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return members
}
