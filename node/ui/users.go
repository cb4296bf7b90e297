package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"warren/fsm/access"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/ui/form"
)

var allUsers = link{Label: "Users", URL: "/users"}

func (r *request) adminTabs() []link {
	limits := link{Label: "Limits", URL: "/limits"}
	if !r.actor.IsAdministrator() {
		return []link{allVHosts, allPolicies, limits}
	}
	return []link{allUsers, allVHosts, allPolicies, limits, {Label: "Definitions", URL: "/definitions"}}
}

func (r *request) adminPage(template, title string, data any) *page {
	return &page{template: template, Section: "Admin", Title: title, Tabs: r.adminTabs(), Data: data}
}

type usersView struct {
	list[definitions.User]
	Access map[string][]string // The virtual hosts of each user.
}

func usersPage(r *request) (*page, error) {
	users, usersErr := r.actor.Users()
	permissions, permissionsErr := r.actor.Permissions("", "")
	rows, err := listOfAll(r, "user", users, func(u *definitions.User) string { return u.Name })
	v := usersView{rows, map[string][]string{}}
	for _, p := range permissions {
		v.Access[p.User] = append(v.Access[p.User], p.VHost)
	}
	p := r.adminPage("users", "Users", v)
	p.Actions = []link{{"Add user", "/users/new", "primary"}}
	return p, cmp.Or(usersErr, permissionsErr, err)
}

func (r *request) user() (definitions.User, error) { return r.actor.User(r.query.Get("name")) }

func userLink(name string) link { return link{Label: name, URL: named("/user", name)} }

func userPage(r *request) (*page, error) {
	u, err := r.user()
	if err != nil {
		return nil, err
	}
	grants, err := r.grantsOf(u.Name, "")
	return &page{
		template: "grants", Section: "Admin", Title: u.Name, Parent: allUsers, Data: grants,
		Badges: badges(append(slices.Clone(u.Tags), when(u.PasswordHash == "", "no password"))...),
		Actions: []link{
			{Label: "Edit", URL: named("/user/edit", u.Name)},
			{Label: "Set limits", URL: named("/user/limits", u.Name)},
			{"Delete", named("/user/delete", u.Name), "danger"},
		},
	}, err
}

var knownTags = []entry{
	{access.Management, "May use this UI and the HTTP API, within their virtual hosts."},
	{access.Policymaker, "May also manage the policies there."},
	{access.Monitoring, "May also see the nodes and everyone’s connections."},
	{access.Administrator, "May do everything, including managing users."},
	{access.Impersonator, "May publish with another user’s user_id."},
}

// askTags adds a checkbox for each tag that the broker knows, and a field for the others.
func (d *dialog) askTags(current []string) func() apijson.Tags {
	var boxes []*form.Field
	others := slices.Clone(current)
	for _, tag := range knownTags {
		boxes = append(boxes, form.Tick(tag.Name, tag.Name, tag.Value, slices.Contains(current, tag.Name)))
		others = slices.DeleteFunc(others, func(other string) bool { return other == tag.Name })
	}
	other := tagsField("Other tags", others)
	d.ask(append(slices.Clone(boxes), other)...)
	return func() (tags apijson.Tags) {
		for _, box := range boxes {
			if box.On() {
				tags = append(tags, box.Name)
			}
		}
		return append(tags, apijson.ParseTags(other.Value)...)
	}
}

func tagsField(label string, tags []string) *form.Field {
	return &form.Field{Name: "tags", Label: label, Help: "Separated by commas.", Value: strings.Join(tags, ", ")}
}

func addUser(r *request) (*dialog, error) {
	_, err := r.actor.Users()
	name := nameField("")
	password := &form.Field{Name: "password", Label: "Password", Kind: form.Password, Help: "Without one, the user needs a client certificate."}
	d := newDialog("Admin", allUsers, "Add a user", "Add user", name, password)
	tags := d.askTags(nil)
	d.act = func() (notice, string, error) {
		if _, err := r.actor.User(name.Value); err == nil {
			return notice{}, "", errTaken("user", name.Value)
		}
		_, err := r.actor.PutUser(r.Context(), definitions.User{Name: name.Value, Password: password.Value, Tags: tags()})
		return done("Added the user %s.", quote(name.Value)), userLink(name.Value).URL, err
	}
	return d, err
}

func editUser(r *request) (*dialog, error) {
	u, err := r.user()
	password := &form.Field{
		Name: "password", Label: "New password", Kind: form.Password, Blank: "Unchanged",
		Help: "Changing it logs the user out of this UI everywhere.",
	}
	d := newDialog("Admin", userLink(u.Name), "Edit this user", "Save", password)
	tags := d.askTags(u.Tags)
	d.act = func() (n notice, next string, err error) {
		if password.Value == "" {
			err = r.actor.SetTags(r.Context(), u.Name, tags())
		} else {
			_, err = r.actor.PutUser(r.Context(), definitions.User{Name: u.Name, Password: password.Value, Tags: tags()})
		}
		return done("Saved the user %s.", quote(u.Name)), d.Cancel, err
	}
	return d, err
}

func deleteUser(r *request) (*dialog, error) {
	u, userErr := r.user()
	connections, err := r.actor.UserConnections(u.Name)
	d := confirmation("Admin", userLink(u.Name), "Delete this user?", "Delete user",
		fmt.Sprintf("This removes %s with their permissions, and closes %s.", quote(u.Name), plural(len(connections), "connection"))+
			when(u.Name == r.actor.Name(), " It is you: you will be logged out for good."))
	d.act = func() (notice, string, error) {
		return done("Deleted the user %s.", quote(u.Name)), allUsers.URL, r.actor.DeleteUser(r.Context(), u.Name)
	}
	return d, cmp.Or(userErr, err)
}
