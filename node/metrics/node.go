package metrics

import (
	"slices"

	"warren/cluster"
	"warren/node/allowance"
	"warren/node/manage"
	"warren/node/replica"
	"warren/node/version"
)

func (s sink) node(name string, report manage.Report, r *replica.Replica) {
	s.gauge("rabbitmq_identity_info", "The names of this node and its cluster.", 1,
		"rabbitmq_node", name, "rabbitmq_cluster", r.Access().ClusterName())
	s.gauge("warren_build_info", "This node's version.", 1, "version", version.Version)
	s.flag("warren_ready", "1 if this node can serve clients.", report.Ready)
	s.gauge("warren_format_supported", "The highest data format that this node's build has.", float64(report.SupportedFormat))
	s.gauge("warren_differing_replicas", "Members whose state has been found to differ from this node's.", float64(len(report.DiffersFrom)))
	s.counter("warren_digests_compared_total", "Digests of other members' state that this node has compared with its own.", r.DigestsCompared())

	s.flag("rabbitmq_alarms_memory_used_watermark", "1 if any publisher is blocked because this node is low on memory.", report.MemoryAlarm)
	s.gauge("warren_memory_live_bytes", "What the alarm goes by: the account of the state's memory or, at format 1, the live heap.", float64(report.MemoryLive))
	s.gauge("warren_memory_heap_bytes", "This node's heap without garbage: the state, the log's caches and what is in flight.", float64(report.Heap))
	s.gauge("rabbitmq_resident_memory_limit_bytes", "The value of warren_memory_live_bytes at which all publishers are blocked. Those of a runaway queue are blocked sooner.",
		float64(report.MemoryLimit))

	s.flag("rabbitmq_alarms_free_disk_space_watermark", "1 if any publisher is blocked because this node is low on disk.", report.DiskAlarm)
	s.gauge("rabbitmq_disk_space_available_bytes", "Free space on the data directory's disk.", float64(report.DiskFree))
	s.gauge("rabbitmq_disk_space_available_limit_bytes", "The free space at which all publishers are blocked. Those of a runaway queue are blocked sooner.",
		float64(report.DiskFreeLimit))
	s.counter("warren_mended_files_total", "Damaged files that this node has replaced by good copies.", r.Group().Mended())
	s.gauge("warren_disk_used_bytes", "The size of the data directory.", float64(report.DataBytes))

	if !report.CertificateExpiry.IsZero() {
		s.gauge("warren_tls_certificate_expiry_timestamp_seconds", "When the certificate that clients see expires.",
			float64(report.CertificateExpiry.Unix()))
	}
}

func (s sink) alarms(service *manage.Service) {
	all := service.AllBlocked() != ""
	s.flag("warren_publishers_blocked", "1 if any publisher is blocked for lack of memory or disk.", all || len(service.Alarms()) > 0)
	s.flag("warren_all_publishers_blocked", "1 if nobody may publish.", all)
}

func (s sink) disk(health cluster.DiskHealth) {
	s.flag("warren_disk_sick", "1 if this node's disk hangs, or is far slower than the other nodes'.", health.Sickness != "")
	s.gauge("warren_scrub_completed_timestamp_seconds", "When this node last finished checking all its sealed files, or 0.",
		float64(max(health.Scrubbed.Unix(), 0)))
}

func (s sink) format(f manage.Format) {
	s.gauge("warren_format_version", "The data format in use, which rises once every member supports a newer one.", float64(f.Version))
	for name, allowed := range f.Allowed {
		s.gauge("warren_member_format_allowed", "The highest data format that the member allows, or 0 while it is down.", float64(allowed), "member", name)
		s.flag("warren_member_holds_format_back", "1 if the member keeps the data format from rising.", slices.Contains(f.HeldBackBy, name), "member", name)
	}
}

func (s sink) inFlight(room *allowance.Allowance) {
	s.gauge("warren_in_flight_limit_bytes", "The memory that this node allows for its clients' sockets, traffic and requests.", float64(room.Size()))
	for use, bytes := range room.Uses() {
		s.gauge("warren_in_flight_bytes", "What each use has of that memory.", float64(bytes), "use", use)
	}
}

func (s sink) members(status cluster.Status) {
	s.flag("warren_leader", "1 if this node leads.", status.Leading)
	s.counter("warren_elections_total", "Raft's term, which each election raises.", status.Elections)
	s.counter("warren_applied_entries_total", "The index of the last log entry that this node has applied.", status.Applied)
	s.gauge("warren_outsiders", "Nodes that are in touch with this one but belong to another cluster.", float64(len(status.Outsiders)))

	// A wiped node and its old self share a name until one has replaced the other.
	byName := map[string]cluster.Member{}
	for _, m := range status.Members {
		if other, shared := byName[m.Name]; !shared || m.Health < other.Health {
			byName[m.Name] = m
		}
	}
	for name, m := range byName {
		s.flag("warren_member_up", "1 if the member votes and answers the leader or, with no leader, this node.", m.Voter && m.Health == cluster.Alive, "member", name)
		s.gauge("warren_replication_lag_entries", "Log entries that the leader has applied and the member has not.",
			float64(m.Lag), "member", name)
	}
}
