package resources

import "warren/cluster/gate"

// Sockets is how many a node accepts of each kind.
type Sockets struct {
	Connections int // AMQP clients that have logged in.
	Logins      int // AMQP clients that have not.
	PerHTTPPort int
	// PerClusterPort counts callers that have not proven the secret, on that port and on gossip's.
	PerClusterPort int
}

// Sockets that have not logged in take nothing from the allowance, so that strangers cannot use it
// up. Instead there is one of each kind for so many of its bytes.
const (
	bytesPerLogin      = 256 << 10
	bytesPerHTTPSocket = 512 << 10
	minSockets         = 32
)

// SocketLimits shares out the process's file descriptors. It keeps some back from clients, since
// a node that cannot open a file for its log must stop.
func SocketLimits(limits Limits) Sockets {
	share := func(percent, most uint64) int {
		if files := FileLimit(); files != 0 {
			most = max(1, min(most, min(files, 1<<32)*percent/100))
		}
		return int(most)
	}
	affordable := func(each int64) uint64 { return uint64(min(max(minSockets, limits.InFlight()/each), 2048)) }
	return Sockets{
		Connections: share(65, 100_000),
		Logins:      share(5, affordable(bytesPerLogin)),
		PerHTTPPort: share(4, affordable(bytesPerHTTPSocket)),

		PerClusterPort: share(2, min(affordable(bytesPerHTTPSocket), gate.DefaultPlaces)),
	}
}
