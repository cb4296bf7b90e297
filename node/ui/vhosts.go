package ui

import (
	"cmp"
	"fmt"

	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/paging"
	"warren/node/ui/form"
)

var allVHosts = link{Label: "Virtual hosts", URL: "/vhosts"}

func vhostLink(name string) link { return link{Label: name, URL: named("/vhost", name)} }

func (r *request) vhost() (manage.VHost, error) { return r.actor.VHost(r.query.Get("name")) }

func vhostsPage(r *request) (*page, error) {
	vhosts, err := listOfAll(r, "virtual host", r.actor.VHosts(), func(v *manage.VHost) string { return v.Name })
	p := r.adminPage("vhosts", "Virtual hosts", vhosts)
	p.offer(r.actor.IsAdministrator(), link{"Add virtual host", "/vhosts/new", "primary"})
	return p, err
}

func (r *request) countQueues(vhost string) (int, error) {
	queues, err := r.actor.Queues(vhost, paging.Query{Page: 1, Size: 1})
	return queues.Total, err
}

func vhostPage(r *request) (*page, error) {
	v, err := r.vhost()
	if err != nil {
		return nil, err
	}
	queues, queuesErr := r.countQueues(v.Name)
	grants, err := r.grantsOf("", v.Name)
	return &page{
		template: "grants", Section: "Admin", Title: v.Name, Parent: allVHosts, Data: grants,
		Badges: badges(append([]string{v.Description, when(bool(v.ProtectedFromDeletion), "protected")}, v.Tags...)...),
		Stats: []stat{
			{Label: "Queues", Value: count(queues), URL: address("/queues", "vhost", v.Name)},
			{Label: "Messages", Value: count(v.Messages())},
			{Label: "Published", Value: rate(v.Rates.Publish), Unit: "/s"},
			{Label: "Delivered", Value: rate(v.Rates.Deliver), Unit: "/s"},
		},
		Actions: []link{
			{Label: "Edit", URL: named("/vhost/edit", v.Name)},
			{Label: "Set limits", URL: named("/vhost/limits", v.Name)},
			{"Delete", named("/vhost/delete", v.Name), "danger"},
		},
	}, cmp.Or(queuesErr, err)
}

func addVHost(r *request) (*dialog, error) {
	_, err := r.actor.Users()
	name := nameField("You get full permissions in it.")
	d := newDialog("Admin", allVHosts, "Add a virtual host", "Add virtual host", name)
	save := r.askVHost(d, definitions.Metadata{})
	d.act = func() (notice, string, error) {
		if _, err := r.actor.VHost(name.Value); err == nil {
			return notice{}, "", errTaken("virtual host", name.Value)
		}
		return done("Added the virtual host %s.", quote(name.Value)), vhostLink(name.Value).URL, save(name.Value)
	}
	return d, err
}

func editVHost(r *request) (*dialog, error) {
	v, err := r.vhost()
	d := newDialog("Admin", vhostLink(v.Name), "Edit this virtual host", "Save")
	save := r.askVHost(d, v.Metadata)
	d.act = func() (notice, string, error) {
		return done("Saved the virtual host %s.", quote(v.Name)), d.Cancel, save(v.Name)
	}
	return d, err
}

// askVHost adds the fields that describe a virtual host, and returns a function that saves them.
func (r *request) askVHost(d *dialog, current definitions.Metadata) func(name string) error {
	description := &form.Field{Name: "description", Label: "Description", Value: current.Description}
	tags := tagsField("Tags", current.Tags)
	queueType := &form.Field{
		Name: "default_queue_type", Label: "Default queue type", Kind: form.Select, Options: []string{"classic", "quorum"},
		Value: current.DefaultQueueType, Help: "For queues that are declared without a type.",
	}
	protected := form.Tick("protected_from_deletion", "Protect from deletion", "", bool(current.ProtectedFromDeletion))
	d.ask(description, tags, queueType, protected)
	return func(name string) error {
		metadata := definitions.Metadata{Description: description.Value, Tags: apijson.ParseTags(tags.Value), DefaultQueueType: queueType.Value}
		if _, err := r.actor.PutVHost(r.Context(), definitions.VHost{Name: name, Metadata: metadata}); err != nil {
			return err
		}
		actor, err := r.service.As(r.Context(), r.actor.Name()) // An actor knows only the virtual hosts that were there before it.
		if err != nil {
			return err
		}
		return actor.ProtectVHost(r.Context(), name, protected.On())
	}
}

func deleteVHost(r *request) (*dialog, error) {
	v, err := r.vhost()
	if err != nil {
		return nil, err
	}
	queues, err := r.countQueues(v.Name)
	d := confirmation("Admin", vhostLink(v.Name), "Delete this virtual host?", "Delete virtual host", fmt.Sprintf(
		"This destroys %s with %s and %s, closes its connections, and cannot be undone.",
		quote(v.Name), plural(queues, "queue"), plural(v.Messages(), "message")))
	d.act = func() (notice, string, error) {
		return done("Deleted the virtual host %s.", quote(v.Name)), allVHosts.URL, r.actor.DeleteVHost(r.Context(), v.Name)
	}
	return d, err
}
