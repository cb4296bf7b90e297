package api_test

import "testing"

func TestPolicies(t *testing.T) {
	c := start(t)
	const policy = `{"pattern":"^(?!amq\\.).*","apply-to":"queues","priority":2,"definition":{"max-length":3}}`
	c.want("PUT policies/$v/p", policy, 201, "")
	c.want("PUT policies/$v/p", policy, 204, "")
	c.get("policies/$v/p", policy)
	c.get("policies/$v", `[{"vhost":"$v","name":"p"}]`)
	c.get("operator-policies/$v", `[]`)
	for _, body := range []string{
		`{"pattern":"","definition":{"colour":1}}`,
		`{"pattern":"","definition":{}}`,
		`{"pattern":"","definition":{"max-length":"many"}}`,
		`{"pattern":"","definition":{"expires":0}}`,
		`{"pattern":"(","definition":{"expires":1}}`,
		`{"pattern":"","apply-to":"things","definition":{"expires":1}}`,
		`{"definition":{"expires":1}}`,
	} {
		c.want("PUT policies/$v/bad", body, 400, "")
	}
	c.want("PUT operator-policies/$v/bad", `{"pattern":"","definition":{"dead-letter-exchange":"x"}}`, 400, `{"reason":"~dead-letter-exchange"}`)
	c.want("PUT policies/$v/bad", `{"pattern":"","definition":{"federation-upstream-set":"all"}}`, 400, `{"reason":"~federation"}`)
	c.want("PUT parameters/shovel/$v/s", `{"value":{}}`, 400, `{"reason":"~shovel"}`)
	c.want("PUT policies/nowhere/p", policy, 404, "")
	c.want("DELETE policies/$v/p", "", 204, "")
	c.want("DELETE policies/$v/p", "", 404, "")
}

func TestPoliciesActOnExistingQueuesByPriority(t *testing.T) {
	c := start(t)
	c.declare("q", "dead")
	c.publish("q", "1", "2", "3", "4", "5")
	c.want("PUT policies/$v/low", `{"pattern":"^q","definition":{"max-length":4,"dead-letter-exchange":"","dead-letter-routing-key":"dead"}}`, 201, "")
	c.get("queues/$v/q", `{"policy":"low","messages":4}`)
	c.get("queues/$v/dead", `{"policy":null,"messages":1}`)

	c.want("PUT policies/$v/high", `{"pattern":"q$","priority":1,"definition":{"max-length":3,"queue-mode":"lazy"}}`, 201, "")
	c.get("queues/$v/q", `{"policy":"high","messages":3,"effective_policy_definition":{"max-length":3,"dead-letter-exchange":null}}`)
	c.want("PUT operator-policies/$v/cap", `{"pattern":".","apply-to":"queues","definition":{"max-length":2}}`, 201, "")
	c.get("queues/$v/q", `{"policy":"high","operator_policy":"cap","messages":2,"effective_policy_definition":{"max-length":2}}`)
	c.get("parameters/operator_policy/$v/cap", `{"value":{"pattern":".","definition":{"max-length":2}}}`)

	c.want("DELETE operator-policies/$v/cap", "", 204, "")
	c.want("DELETE policies/$v/high", "", 204, "")
	c.get("queues/$v/q", `{"policy":"low","operator_policy":null}`)
	c.publish("q", "6", "7")
	c.get("queues/$v/q", `{"messages":4}`)
}

func TestAPolicyGivesAnExchangeAnAlternate(t *testing.T) {
	c := start(t)
	c.declare("q")
	c.want("PUT exchanges/$v/x", `{"type":"direct"}`, 201, "")
	c.want("POST bindings/$v/e/amq.fanout/q/q", "{}", 201, "")
	c.want("POST exchanges/$v/x/publish", publishing("k", "m"), 200, `{"routed":false}`)
	c.want("PUT policies/$v/p", `{"pattern":"^x$","apply-to":"exchanges","definition":{"alternate-exchange":"amq.fanout"}}`, 201, "")
	c.get("exchanges/$v/x", `{"policy":"p"}`)
	c.want("POST exchanges/$v/x/publish", publishing("k", "m"), 200, `{"routed":true}`)
}

func TestPoliciesSetWarrensOwnFeatures(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	c.declare("once", "slow", "limited")
	c.want("PUT policies/$v/once", `{"pattern":"once","definition":{"message-deduplication":true,"ha-mode":"all"}}`, 201, "")
	c.want("PUT policies/$v/slow", `{"pattern":"slow","definition":{"delayed-retry-min":600000,"delayed-retry-multiplier":1.5}}`, 201, "")
	c.want("PUT policies/$v/limited", `{"pattern":"limited","definition":{"delivery-limit":0,"max-length":1}}`, 201, "")

	for range 2 {
		c.want("POST exchanges/$v/amq.default/publish", `{"routing_key":"once","payload":"","payload_encoding":"string","properties":{"message_id":"1"}}`, 200, "")
	}
	c.get("queues/$v/once", `{"messages":1}`)
	for _, q := range []string{"slow", "limited", "limited"} {
		c.publish(q, "m")
		c.want("POST queues/$v/"+q+"/get", getting(1, "reject_requeue_true"), 200, `[{"payload":"m"}]`)
	}
	c.get("queues/$v/slow", `{"messages":1,"messages_ready":0,"messages_delayed":1}`)
	c.get("queues/$v/amq.parked.limited", `{"messages":2,"policy":null}`)
	c.get("definitions/$v", `{"queues":[{"name":"limited"},{"name":"once"},{"name":"slow"}]}`)
}

func TestGlobalParameters(t *testing.T) {
	c := start(t)
	c.want("PUT global-parameters/$v", `{"value":{"a":[1,"b"]}}`, 201, "")
	c.want("PUT global-parameters/$v", `{"value":{"a":[2]}}`, 204, "")
	c.get("global-parameters/$v", `{"name":"$v","value":{"a":[2]}}`)
	c.want("DELETE global-parameters/$v", "", 204, "")
	c.want("GET global-parameters/$v", "", 404, "")
}

func TestAPatternThatCouldStallTheClusterIsRefused(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	c.want("PUT policies/$v/p", `{"pattern":"(.?){200}!","definition":{"max-length":1}}`, 400, `{"reason":"~slow to match"}`)
	c.want("GET queues/$v?page=1&use_regex=true&name=(.%3F)%7B200%7D!", "", 400, `{"reason":"~slow to match"}`)
}
