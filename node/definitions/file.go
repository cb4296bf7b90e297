// Package definitions reads and writes RabbitMQ's definitions files.
package definitions

import (
	"iter"

	"warren/proto/adminpb"
)

// File is an export. One of a single virtual host has only the fields from Parameters on, and
// its entries name no virtual host.
type File struct {
	RabbitVersion   string `json:"rabbit_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`

	Users            []User            `json:"users,omitzero"`
	VHosts           []VHost           `json:"vhosts,omitzero"`
	Permissions      []Permission      `json:"permissions,omitzero"`
	TopicPermissions []TopicPermission `json:"topic_permissions,omitzero"`
	GlobalParameters []GlobalParameter `json:"global_parameters,omitzero"`

	Parameters []Parameter `json:"parameters"`
	Policies   []Policy    `json:"policies"`

	// There may be millions of these. Write reads them once, in this order.
	Queues    iter.Seq2[int, *Queue]    `json:"-"`
	Exchanges iter.Seq2[int, *Exchange] `json:"-"`
	Bindings  iter.Seq2[int, *Binding]  `json:"-"`
}

// SetAccess fills in the users, virtual hosts, permissions and global parameters.
func (f *File) SetAccess(d *adminpb.Definitions) {
	limits := LimitsByOwner(d.UserLimits)
	f.Users = Each(d.Users, func(u *adminpb.User) User { return UserOf(u, limits[u.Name]) })
	f.VHosts = Each(d.Vhosts, VHostOf)
	f.Permissions = Each(d.Permissions, PermissionOf)
	f.TopicPermissions = Each(d.TopicPermissions, TopicPermissionOf)
	f.GlobalParameters = Each(d.GlobalParameters, GlobalParameterOf)
}

// ForgetVHost makes the entries fit for import into any virtual host.
func (f *File) ForgetVHost() {
	for i := range f.Parameters {
		f.Parameters[i].VHost = ""
	}
	for i := range f.Policies {
		f.Policies[i].VHost = ""
	}
	f.Queues = without(f.Queues, func(q *Queue) { q.VHost = "" })
	f.Exchanges = without(f.Exchanges, func(e *Exchange) { e.VHost = "" })
	f.Bindings = without(f.Bindings, func(b *Binding) { b.VHost = "" })
}

func without[T any](entries iter.Seq2[int, *T], forget func(*T)) iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		entries(func(i int, entry *T) bool {
			forget(entry)
			return yield(i, entry)
		})
	}
}

// Each converts a list. The result is never nil, which JSON would write as null.
func Each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
