// Package definitions reads and writes RabbitMQ's definitions files.
package definitions

import (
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
	Queues     []Queue     `json:"queues,omitzero"`
	Exchanges  []Exchange  `json:"exchanges"`
	Bindings   []Binding   `json:"bindings,omitzero"`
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
	for i := range f.Queues {
		f.Queues[i].VHost = ""
	}
	for i := range f.Exchanges {
		f.Exchanges[i].VHost = ""
	}
	for i := range f.Bindings {
		f.Bindings[i].VHost = ""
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
