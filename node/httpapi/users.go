package httpapi

import (
	"slices"

	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/definitions"
)

func getWhoAmI(r *request) (any, error) {
	return r.one(map[string]any{"name": r.Name(), "tags": apijson.Tags(r.Tags()), "is_internal_user": true}, nil)
}

func listUsers(r *request) (any, error) {
	users, err := r.Users()
	return listed(r, users, err)
}

func listUsersWithoutPermissions(r *request) (any, error) {
	permissions, err := r.Permissions("", "")
	if err != nil {
		return nil, err
	}
	permitted := map[string]bool{}
	for _, p := range permissions {
		permitted[p.User] = true
	}
	users, err := r.Users()
	return listed(r, slices.DeleteFunc(users, func(u definitions.User) bool { return permitted[u.Name] }), err)
}

func getUser(r *request) (any, error) { return r.one(r.User(r.path("user"))) }

func putUser(r *request) (any, error) {
	var u definitions.User
	if err := r.decode(&u, "tags"); err != nil {
		return nil, err
	}
	u.Name = r.path("user")
	return stored(r.PutUser(r.ctx(), u))
}

func deleteUser(r *request) (any, error) { return done(r.DeleteUser(r.ctx(), r.path("user"))) }

func deleteUsers(r *request) (any, error) {
	var body struct {
		Users []string `json:"users"`
	}
	if err := r.decode(&body, "users"); err != nil {
		return nil, err
	}
	return done(r.DeleteUsers(r.ctx(), body.Users))
}

func listPermissions(r *request) (any, error) {
	permissions, err := r.Permissions(r.path("user"), r.vhost())
	return listed(r, permissions, err)
}

func getPermission(r *request) (any, error) {
	permissions, err := r.Permissions(r.path("user"), r.vhost())
	if err != nil {
		return nil, err
	}
	if len(permissions) == 0 {
		return nil, refusal.Missing("user '%s' has no permissions in vhost '%s'", r.path("user"), r.vhost())
	}
	return r.one(permissions[0], nil)
}

func putPermission(r *request) (any, error) {
	var p definitions.Permission
	if err := r.decode(&p, "configure", "write", "read"); err != nil {
		return nil, err
	}
	p.User, p.VHost = r.path("user"), r.vhost()
	return stored(r.PutPermission(r.ctx(), p))
}

func deletePermission(r *request) (any, error) {
	return done(r.DeletePermission(r.ctx(), r.path("user"), r.vhost()))
}

func listTopicPermissions(r *request) (any, error) {
	permissions, err := r.TopicPermissions(r.path("user"), r.vhost())
	return listed(r, permissions, err)
}

func getTopicPermissions(r *request) (any, error) {
	permissions, err := r.TopicPermissions(r.path("user"), r.vhost())
	if err == nil && len(permissions) == 0 {
		err = refusal.Missing("user '%s' has no topic permissions in vhost '%s'", r.path("user"), r.vhost())
	}
	return listed(r, permissions, err)
}

func putTopicPermission(r *request) (any, error) {
	var p definitions.TopicPermission
	if err := r.decode(&p, "exchange", "write", "read"); err != nil {
		return nil, err
	}
	p.User, p.VHost = r.path("user"), r.vhost()
	return stored(r.PutTopicPermission(r.ctx(), p))
}

func deleteTopicPermission(r *request) (any, error) {
	return done(r.DeleteTopicPermission(r.ctx(), r.path("user"), r.vhost(), r.path("name")))
}
