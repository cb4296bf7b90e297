package httpapi

import "slices"

func routes() []route {
	return slices.Concat(clusterRoutes, healthRoutes, clientRoutes, topologyRoutes, accessRoutes,
		policyRoutes("policies", false), policyRoutes("operator-policies", true), parameterRoutes)
}

var clusterRoutes = []route{
	on("GET overview", getOverview),
	on("GET whoami", getWhoAmI),
	on("GET cluster-name", getClusterName),
	on("PUT cluster-name", putClusterName),
	onLocal("GET nodes", listNodes),
	onLocal("GET nodes/{name}", getNode),
	onLocal("GET cluster", getCluster),
	on("DELETE cluster/nodes/{name}", removeNode),
	on("GET backup", getBackup),
	on("GET feature-flags", listFeatureFlags),
	on("PUT feature-flags/{name}/enable", enableFeatureFlag),
	on("GET deprecated-features", listNothing),
	on("GET deprecated-features/used", listNothing),
	on("GET definitions", exportDefinitions),
	on("POST definitions", importDefinitions),
	on("GET definitions/{vhost}", exportDefinitions),
	on("POST definitions/{vhost}", importDefinitions),
}

var healthRoutes = []route{
	onLocal("GET aliveness-test/{vhost}", checkAliveness),
	onLocal("GET healthchecks/node", checkReady),
	onLocal("GET health/checks/alarms", checkAlarms),
	onLocal("GET health/checks/local-alarms", checkLocalAlarms),
	onLocal("GET health/checks/virtual-hosts", checkReady),
	onLocal("GET health/checks/is-in-service", checkReady),
	onLocal("GET health/checks/ready-to-serve-clients", checkReady),
	onLocal("GET health/checks/below-node-connection-limit", checkReady),
	onLocal("GET health/checks/metadata-store/initialized", checkReady),
	onLocal("GET health/checks/metadata-store/initialized/with-data", checkReady),
	onLocal("GET health/checks/node-is-quorum-critical", checkQuorum),
	onLocal("GET health/checks/node-is-mirror-sync-critical", checkQuorum),
	onLocal("GET health/checks/replicas-agree", checkReplicas),
	onLocal("GET health/checks/port-listener/{port}", checkPort),
	onLocal("GET health/checks/protocol-listener/{protocols}", checkProtocols),
	onLocal("GET health/checks/certificate-expiration/{within}/{unit}", checkCertificate),
}

var clientRoutes = []route{
	on("GET connections", listConnections),
	on("GET vhosts/{vhost}/connections", listConnections),
	on("GET connections/username/{user}", listUserConnections),
	on("DELETE connections/username/{user}", closeUserConnections),
	on("GET connections/{name}", getConnection),
	on("DELETE connections/{name}", closeConnection),
	on("GET connections/{name}/channels", listConnectionChannels),
	on("GET channels", listChannels),
	on("GET vhosts/{vhost}/channels", listChannels),
	on("GET channels/{name}", getChannel),
	on("GET consumers", listConsumers),
	on("GET consumers/{vhost}", listConsumers),
}

var topologyRoutes = []route{
	on("GET exchanges", listExchanges),
	on("GET exchanges/{vhost}", listExchanges),
	on("GET exchanges/{vhost}/{exchange}", getExchange),
	on("PUT exchanges/{vhost}/{exchange}", putExchange),
	on("DELETE exchanges/{vhost}/{exchange}", deleteExchange),
	on("POST exchanges/{vhost}/{exchange}/publish", publish),
	on("GET exchanges/{vhost}/{exchange}/bindings/source", listBindingsFromExchange),
	on("GET exchanges/{vhost}/{exchange}/bindings/destination", listBindingsToExchange),

	on("GET queues", listQueues),
	on("GET queues/detailed", listQueues),
	on("GET queues/{vhost}", listQueues),
	on("GET queues/{vhost}/{name}", getQueue),
	on("PUT queues/{vhost}/{name}", putQueue),
	on("DELETE queues/{vhost}/{name}", deleteQueue),
	on("DELETE queues/{vhost}/{name}/contents", purgeQueue),
	on("GET queues/{vhost}/{name}/bindings", listBindingsToQueue),
	on("POST queues/{vhost}/{name}/get", getMessages),
	on("GET queues/{vhost}/{name}/messages", peekMessages),
	on("POST queues/{vhost}/{name}/redrive", redrive),

	on("GET bindings", listBindings),
	on("GET bindings/{vhost}", listBindings),
	on("GET bindings/{vhost}/e/{exchange}/{type}/{name}", withEnds(listBindingsBetween)),
	on("POST bindings/{vhost}/e/{exchange}/{type}/{name}", withEnds(bind)),
	on("GET bindings/{vhost}/e/{exchange}/{type}/{name}/{key}", withEnds(getBinding)),
	on("DELETE bindings/{vhost}/e/{exchange}/{type}/{name}/{key}", withEnds(unbind)),
}

var accessRoutes = []route{
	on("GET vhosts", listVHosts),
	on("GET vhosts/{vhost}", getVHost),
	on("PUT vhosts/{vhost}", putVHost),
	on("DELETE vhosts/{vhost}", deleteVHost),
	on("POST vhosts/{vhost}/deletion/protection", protectVHost),
	on("DELETE vhosts/{vhost}/deletion/protection", protectVHost),

	on("GET users", listUsers),
	on("GET users/without-permissions", listUsersWithoutPermissions),
	on("POST users/bulk-delete", deleteUsers),
	on("GET users/{user}", getUser),
	on("PUT users/{user}", putUser),
	on("DELETE users/{user}", deleteUser),

	on("GET permissions", listPermissions),
	on("GET users/{user}/permissions", listPermissions),
	on("GET vhosts/{vhost}/permissions", listPermissions),
	on("GET permissions/{vhost}/{user}", getPermission),
	on("PUT permissions/{vhost}/{user}", putPermission),
	on("DELETE permissions/{vhost}/{user}", deletePermission),

	on("GET topic-permissions", listTopicPermissions),
	on("GET users/{user}/topic-permissions", listTopicPermissions),
	on("GET vhosts/{vhost}/topic-permissions", listTopicPermissions),
	on("GET topic-permissions/{vhost}/{user}", getTopicPermissions),
	on("PUT topic-permissions/{vhost}/{user}", putTopicPermission),
	on("DELETE topic-permissions/{vhost}/{user}", deleteTopicPermission),
	on("DELETE topic-permissions/{vhost}/{user}/{name}", deleteTopicPermission),

	on("GET vhost-limits", listVHostLimits),
	on("GET vhost-limits/{vhost}", listVHostLimits),
	on("PUT vhost-limits/{vhost}/{name}", putVHostLimit),
	on("DELETE vhost-limits/{vhost}/{name}", deleteVHostLimit),
	on("GET user-limits", listUserLimits),
	on("GET user-limits/{user}", listUserLimits),
	on("PUT user-limits/{user}/{name}", putUserLimit),
	on("DELETE user-limits/{user}/{name}", deleteUserLimit),
}

func policyRoutes(path string, operator bool) []route {
	p := policies{operator}
	return []route{
		on("GET "+path, p.list),
		on("GET "+path+"/{vhost}", p.list),
		on("GET "+path+"/{vhost}/{name}", p.get),
		on("PUT "+path+"/{vhost}/{name}", p.put),
		on("DELETE "+path+"/{vhost}/{name}", p.delete),
	}
}

var parameterRoutes = []route{
	on("GET parameters", listParameters),
	on("GET parameters/{component}", listParameters),
	on("GET parameters/{component}/{vhost}", listParameters),
	on("GET parameters/{component}/{vhost}/{name}", getParameter),
	on("PUT parameters/{component}/{vhost}/{name}", putParameter),
	on("DELETE parameters/{component}/{vhost}/{name}", deleteParameter),
	on("GET global-parameters", listGlobalParameters),
	on("GET global-parameters/{name}", getGlobalParameter),
	on("PUT global-parameters/{name}", putGlobalParameter),
	on("DELETE global-parameters/{name}", deleteGlobalParameter),
}
