package resources

// Sockets is how many a node accepts of each kind.
type Sockets struct {
	Connections int // AMQP clients that have logged in.
	Logins      int // AMQP clients that have not.
	PerHTTPPort int
}

// SocketLimits shares out the process's file descriptors. It keeps some back from clients, since
// a node that cannot open a file for its log must stop.
func SocketLimits() Sockets {
	share := func(percent, most uint64) int {
		if files := FileLimit(); files != 0 {
			most = max(1, min(most, min(files, 1<<32)*percent/100))
		}
		return int(most)
	}
	return Sockets{Connections: share(65, 100_000), Logins: share(5, 2048), PerHTTPPort: share(4, 2048)}
}
