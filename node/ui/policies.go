package ui

import (
	"cmp"
	"fmt"
	"strconv"

	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/ui/form"
)

var allPolicies = link{Label: "Policies", URL: "/policies"}

type policyTable struct {
	Operator  bool
	Policies  []definitions.Policy
	MayChange bool
}

func policiesPage(r *request) (*page, error) {
	regular, regularErr := r.actor.Policies("", false)
	operator, err := r.actor.Policies("", true)
	p := r.adminPage("policies", "Policies", []policyTable{
		{false, regular, r.actor.IsPolicymaker()},
		{true, operator, r.actor.IsAdministrator()},
	})
	p.offer(r.actor.IsAdministrator(), link{Label: "Add operator policy", URL: "/policies/new?operator=true"})
	p.offer(r.actor.IsPolicymaker(), link{"Add policy", "/policies/new", "primary"})
	return p, cmp.Or(regularErr, err)
}

// policySort returns whether the address is about an operator policy, and the word for it.
func (r *request) policySort() (operator bool, noun string) {
	operator = r.query.Get("operator") == "true"
	return operator, when(operator, "operator ") + "policy"
}

func (r *request) policy() (definitions.Policy, error) {
	vhost, name := r.subject()
	operator, _ := r.policySort()
	return r.actor.Policy(vhost, name, operator)
}

func addPolicy(r *request) (*dialog, error) {
	operator, noun := r.policySort()
	name, vhost := nameField(""), r.vhostField()
	d := newDialog("Admin", allPolicies, "New "+noun, "Add "+noun, name, vhost)
	save := r.askPolicy(d, definitions.Policy{ApplyTo: "queues"})
	d.act = func() (notice, string, error) {
		if _, err := r.actor.Policy(vhost.Value, name.Value, operator); err == nil {
			return notice{}, "", errTaken("policy", name.Value)
		}
		return done("Added the %s %s.", noun, quote(name.Value)), d.Cancel, save(vhost.Value, name.Value)
	}
	return d, nil
}

func editPolicy(r *request) (*dialog, error) {
	p, err := r.policy()
	_, noun := r.policySort()
	d := newDialog("Admin", allPolicies, fmt.Sprintf("Edit the %s %s", noun, quote(p.Name)), "Save")
	save := r.askPolicy(d, p)
	d.act = func() (notice, string, error) {
		return done("Saved the %s %s.", noun, quote(p.Name)), d.Cancel, save(p.VHost, p.Name)
	}
	return d, err
}

// askPolicy adds the fields that define a policy, and returns a function that saves them.
func (r *request) askPolicy(d *dialog, current definitions.Policy) func(vhost, name string) error {
	operator, _ := r.policySort()
	pattern := &form.Field{Name: "pattern", Label: "Pattern", Value: current.Pattern, Blank: "Every name", Help: `A regular expression for names, such as ^orders\.`}
	applyTo := &form.Field{
		Name: "apply-to", Label: "Apply to", Kind: form.Select, Value: current.ApplyTo,
		Options: []string{"queues", "classic_queues", "quorum_queues", "streams", "exchanges", "all"},
	}
	priority := &form.Field{
		Name: "priority", Label: "Priority", Value: strconv.FormatInt(int64(current.Priority), 10),
		Help: "Of the policies that match, only the one with the highest applies.",
	}
	d.Intro = "It acts at once on all that it matches. A new length limit or time to live can drop messages."
	readDefinition := d.ask(pattern, applyTo, priority).askSettings(policySettings(operator), "", current.Definition)
	return func(vhost, name string) error {
		rank, priorityErr := priority.Int(0)
		definition, err := readDefinition()
		if err := cmp.Or(priorityErr, err); err != nil {
			return err
		}
		_, err = r.actor.PutPolicy(r.Context(), definitions.Policy{
			VHost: vhost, Name: name, Pattern: pattern.Value, ApplyTo: applyTo.Value, Priority: apijson.Number(rank), Definition: definition,
		}, operator)
		return err
	}
}

func deletePolicy(r *request) (*dialog, error) {
	p, err := r.policy()
	operator, noun := r.policySort()
	d := confirmation("Admin", allPolicies, "Delete this "+noun+"?", "Delete "+noun,
		fmt.Sprintf("What %s governs falls to the next policy that matches, or to its own arguments.", quote(p.Name)))
	d.act = func() (notice, string, error) {
		return done("Deleted the %s %s.", noun, quote(p.Name)), d.Cancel, r.actor.DeletePolicy(r.Context(), p.VHost, p.Name, operator)
	}
	return d, err
}
