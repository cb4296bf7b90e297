package definitions

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"warren/amqpwire"
	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/auth"
	"warren/proto/adminpb"
)

// The entries below are also the bodies of the HTTP API's requests and answers.

// User is a user. With neither Password nor PasswordHash, it cannot log in by password.
type User struct {
	Name             string        `json:"name"`
	Password         string        `json:"password,omitempty"`
	PasswordHash     string        `json:"password_hash"`
	HashingAlgorithm string        `json:"hashing_algorithm"`
	Tags             apijson.Tags  `json:"tags"`
	Limits           apijson.Table `json:"limits"`
}

var algorithms = map[adminpb.Password_Algorithm]string{
	adminpb.Password_BCRYPT:        "warren_password_hashing_bcrypt",
	adminpb.Password_SALTED_SHA256: "rabbit_password_hashing_sha256",
	adminpb.Password_SALTED_SHA512: "rabbit_password_hashing_sha512",
	adminpb.Password_SALTED_MD5:    "rabbit_password_hashing_md5",
}

// Proto returns the user as it is stored, without its limits. It may hash the password.
func (u User) Proto() (*adminpb.User, error) {
	password, err := u.storedPassword()
	return &adminpb.User{Name: u.Name, Tags: u.Tags, Password: password}, err
}

func (u User) storedPassword() (*adminpb.Password, error) {
	switch {
	case u.Password != "" && u.PasswordHash != "":
		return nil, refusal.Field("password", "give either password or password_hash, not both")
	case u.Password != "":
		hash, err := auth.HashPassword(u.Password)
		return &adminpb.Password{Hash: hash}, err
	case u.PasswordHash == "":
		return &adminpb.Password{}, nil
	}
	hash, err := base64.StdEncoding.DecodeString(u.PasswordHash)
	if err != nil {
		return nil, refusal.Field("password_hash", "password_hash is not base64")
	}
	// Old exports name no algorithm, but a hash is well formed for one at most.
	for algorithm, name := range algorithms {
		stored := &adminpb.Password{Algorithm: algorithm, Hash: hash}
		if cmp.Or(u.HashingAlgorithm, name) == name && auth.WellFormed(stored) {
			return stored, nil
		}
	}
	return nil, refusal.Field("password_hash", "password_hash does not fit its hashing_algorithm, which must be one of %v",
		slices.Sorted(maps.Values(algorithms)))
}

// UserOf is the reverse of Proto.
func UserOf(u *adminpb.User, limits apijson.Table) User {
	return User{
		Name:             u.Name,
		PasswordHash:     base64.StdEncoding.EncodeToString(u.Password.GetHash()),
		HashingAlgorithm: algorithms[u.Password.GetAlgorithm()],
		Tags:             u.Tags,
		Limits:           limits,
	}
}

// Metadata describes a virtual host.
type Metadata struct {
	Description           string       `json:"description"`
	Tags                  apijson.Tags `json:"tags"`
	DefaultQueueType      string       `json:"default_queue_type,omitempty"`
	ProtectedFromDeletion apijson.Flag `json:"protected_from_deletion"`
}

// VHost is a virtual host. RabbitMQ's versions write its metadata nested, inline or both.
type VHost struct {
	Name string `json:"name"`
	Metadata
	Nested Metadata `json:"metadata"`
}

// Proto returns the virtual host as it is stored.
func (v VHost) Proto() *adminpb.VHost {
	// RabbitMQ 3 writes an unset type as "undefined".
	defined := func(queueType string) string {
		if queueType == "undefined" {
			return ""
		}
		return queueType
	}
	if len(v.Tags) == 0 {
		v.Tags = v.Nested.Tags
	}
	return &adminpb.VHost{
		Name:                  v.Name,
		Description:           cmp.Or(v.Description, v.Nested.Description),
		Tags:                  v.Tags,
		DefaultQueueType:      cmp.Or(defined(v.DefaultQueueType), defined(v.Nested.DefaultQueueType)),
		ProtectedFromDeletion: bool(v.ProtectedFromDeletion || v.Nested.ProtectedFromDeletion),
	}
}

// VHostOf is the reverse of Proto.
func VHostOf(v *adminpb.VHost) VHost {
	metadata := Metadata{v.Description, v.Tags, cmp.Or(v.DefaultQueueType, "classic"), apijson.Flag(v.ProtectedFromDeletion)}
	return VHost{v.Name, metadata, metadata}
}

// Permission is what a user may do in a virtual host. An empty pattern allows nothing.
type Permission struct {
	User      string `json:"user"`
	VHost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Proto returns the permission as it is stored.
func (p Permission) Proto() *adminpb.Permission {
	return &adminpb.Permission{User: p.User, Vhost: p.VHost, Configure: p.Configure, Write: p.Write, Read: p.Read}
}

// PermissionOf is the reverse of Proto.
func PermissionOf(p *adminpb.Permission) Permission {
	return Permission{p.User, p.Vhost, p.Configure, p.Write, p.Read}
}

// TopicPermission limits the routing keys that a user may use with a topic exchange.
type TopicPermission struct {
	User     string `json:"user"`
	VHost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// Proto returns the permission as it is stored.
func (p TopicPermission) Proto() *adminpb.TopicPermission {
	return &adminpb.TopicPermission{User: p.User, Vhost: p.VHost, Exchange: p.Exchange, Write: p.Write, Read: p.Read}
}

// TopicPermissionOf is the reverse of Proto.
func TopicPermissionOf(p *adminpb.TopicPermission) TopicPermission {
	return TopicPermission{p.User, p.Vhost, p.Exchange, p.Write, p.Read}
}

// Policy is a policy or an operator policy.
type Policy struct {
	VHost      string         `json:"vhost,omitempty"`
	Name       string         `json:"name,omitempty"`
	Pattern    string         `json:"pattern"`
	ApplyTo    string         `json:"apply-to"`
	Definition apijson.Table  `json:"definition"`
	Priority   apijson.Number `json:"priority"`
}

// Proto returns the policy as it is stored.
func (p Policy) Proto(operator bool) *adminpb.Policy {
	return &adminpb.Policy{
		Vhost:      p.VHost,
		Name:       p.Name,
		Operator:   operator,
		Pattern:    p.Pattern,
		ApplyTo:    cmp.Or(p.ApplyTo, "all"),
		Priority:   int64(p.Priority),
		Definition: p.Definition.Encode(),
	}
}

// PolicyOf is the reverse of Proto.
func PolicyOf(p *adminpb.Policy) Policy {
	return Policy{p.Vhost, p.Name, p.Pattern, p.ApplyTo, apijson.TableOf(p.Definition), apijson.Number(p.Priority)}
}

// GlobalParameter is any JSON value under a name.
type GlobalParameter struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// Proto returns the parameter as it is stored.
func (p GlobalParameter) Proto() *adminpb.GlobalParameter {
	return &adminpb.GlobalParameter{Name: p.Name, Json: string(p.Value)}
}

// GlobalParameterOf is the reverse of Proto.
func GlobalParameterOf(p *adminpb.GlobalParameter) GlobalParameter {
	return GlobalParameter{p.Name, json.RawMessage(p.Json)}
}

// Queue is a queue's declaration.
type Queue struct {
	Name       string        `json:"name"`
	VHost      string        `json:"vhost,omitempty"`
	Type       string        `json:"type,omitempty"` // Stands in for the argument x-queue-type.
	Durable    apijson.Flag  `json:"durable"`
	AutoDelete apijson.Flag  `json:"auto_delete"`
	Arguments  apijson.Table `json:"arguments"`
}

const queueTypeArgument = "x-queue-type"

// AllArguments returns the arguments with Type among them.
func (q Queue) AllArguments() apijson.Table {
	if _, given := q.Arguments[queueTypeArgument]; given || q.Type == "" {
		return q.Arguments
	}
	all := apijson.Table{queueTypeArgument: q.Type}
	maps.Copy(all, q.Arguments)
	return all
}

// Proto returns the queue as it is imported.
func (q Queue) Proto() *adminpb.Queue {
	return &adminpb.Queue{
		Vhost:      q.VHost,
		Name:       q.Name,
		Durable:    bool(q.Durable),
		AutoDelete: bool(q.AutoDelete),
		Arguments:  q.Arguments.Encode(),
		Type:       q.Type,
	}
}

// Exchange is an exchange's declaration.
type Exchange struct {
	Name       string        `json:"name"`
	VHost      string        `json:"vhost,omitempty"`
	Type       string        `json:"type"`
	Durable    apijson.Flag  `json:"durable"`
	AutoDelete apijson.Flag  `json:"auto_delete"`
	Internal   apijson.Flag  `json:"internal"`
	Arguments  apijson.Table `json:"arguments"`
}

// Proto returns the exchange as it is imported.
func (e Exchange) Proto() *adminpb.Exchange {
	return &adminpb.Exchange{
		Vhost:      e.VHost,
		Name:       e.Name,
		Type:       cmp.Or(e.Type, "direct"),
		Durable:    bool(e.Durable),
		AutoDelete: bool(e.AutoDelete),
		Internal:   bool(e.Internal),
		Arguments:  e.Arguments.Encode(),
	}
}

// The types of a binding's destination.
const (
	ToQueue    = "queue"
	ToExchange = "exchange"
)

// Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	Source          string        `json:"source"`
	VHost           string        `json:"vhost,omitempty"`
	Destination     string        `json:"destination"`
	DestinationType string        `json:"destination_type"`
	RoutingKey      string        `json:"routing_key"`
	Arguments       apijson.Table `json:"arguments"`
}

// Check refuses a binding that AMQP could not express.
func (b Binding) Check() error {
	if b.DestinationType != ToQueue && b.DestinationType != ToExchange {
		return refusal.Field("destination_type", "destination_type must be %s or %s", ToQueue, ToExchange)
	}
	return cmp.Or(CheckLength("source", b.Source), CheckLength("destination", b.Destination), CheckLength("routing_key", b.RoutingKey))
}

// CheckLength refuses a value that does not fit one of AMQP's short strings.
func CheckLength(field, value string) error {
	if len(value) > amqpwire.MaxShortString {
		return refusal.Field(field, "'%s' is longer than %d bytes", field, amqpwire.MaxShortString)
	}
	return nil
}

// Proto returns the binding as it is imported.
func (b Binding) Proto() *adminpb.Binding {
	return &adminpb.Binding{
		Vhost:       b.VHost,
		Source:      b.Source,
		Destination: b.Destination,
		ToExchange:  b.DestinationType == ToExchange,
		RoutingKey:  b.RoutingKey,
		Arguments:   b.Arguments.Encode(),
	}
}
