package httpapi

import "warren/node/definitions"

// policies serves either sort of policy.
type policies struct{ operator bool }

func (p policies) list(r *request) (any, error) {
	all, err := r.Policies(r.vhost(), p.operator)
	return listed(r, all, err)
}

func (p policies) get(r *request) (any, error) {
	return r.one(r.Policy(r.vhost(), r.path("name"), p.operator))
}

func (p policies) put(r *request) (any, error) {
	var policy definitions.Policy
	if err := r.decode(&policy, "pattern", "definition"); err != nil {
		return nil, err
	}
	policy.VHost, policy.Name = r.vhost(), r.path("name")
	return stored(r.PutPolicy(r.ctx(), policy, p.operator))
}

func (p policies) delete(r *request) (any, error) {
	return done(r.DeletePolicy(r.ctx(), r.vhost(), r.path("name"), p.operator))
}

func listParameters(r *request) (any, error) {
	parameters, err := r.Parameters(r.path("component"), r.vhost())
	return listed(r, parameters, err)
}

func getParameter(r *request) (any, error) {
	return r.one(r.Parameter(r.path("component"), r.vhost(), r.path("name")))
}

func putParameter(r *request) (any, error) {
	var p definitions.Parameter
	if err := r.decode(&p, "value"); err != nil {
		return nil, err
	}
	p.Component, p.VHost, p.Name = r.path("component"), r.vhost(), r.path("name")
	return stored(r.PutParameter(r.ctx(), p))
}

func deleteParameter(r *request) (any, error) {
	return done(r.DeleteParameter(r.ctx(), r.path("component"), r.vhost(), r.path("name")))
}

func listGlobalParameters(r *request) (any, error) {
	parameters, err := r.GlobalParameters()
	return listed(r, parameters, err)
}

func getGlobalParameter(r *request) (any, error) { return r.one(r.GlobalParameter(r.path("name"))) }

func putGlobalParameter(r *request) (any, error) {
	var p definitions.GlobalParameter
	if err := r.decode(&p, "value"); err != nil {
		return nil, err
	}
	p.Name = r.path("name")
	return stored(r.PutGlobalParameter(r.ctx(), p))
}

func deleteGlobalParameter(r *request) (any, error) {
	return done(r.DeleteGlobalParameter(r.ctx(), r.path("name")))
}
