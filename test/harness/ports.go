package harness

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come in blocks from below every system's ephemeral range, so that no outgoing
// connection takes one while its node is down. The first port of a block is its lock: the
// test process listens there, which keeps other test processes away until it ends.
const (
	firstPort  = 20000
	blockSize  = 5
	blockCount = 1000
)

// FreeAddr reserves a loopback address until t ends. The port after it is reserved too,
// for TCP and UDP, so it can serve as a cluster address.
func FreeAddr(t T) string {
	t.Helper()
	return reserveBlock(t)[0]
}

// reserveBlock returns consecutive loopback addresses that stay reserved until t ends.
func reserveBlock(t T) []string {
	t.Helper()
	for _, block := range rand.Perm(blockCount) {
		addrs := make([]string, blockSize)
		for i := range addrs {
			addrs[i] = net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+block*blockSize+i))
		}
		lock, err := net.Listen("tcp", addrs[0])
		if err != nil {
			continue
		}
		if allFree(addrs[1:]) {
			t.Cleanup(func() { _ = lock.Close() })
			return addrs[1:]
		}
		_ = lock.Close()
	}
	t.Fatalf("no free ports from %d to %d", firstPort, firstPort+blockCount*blockSize)
	return nil
}

func allFree(addrs []string) bool {
	for _, addr := range addrs {
		if errors.Join(release(net.Listen("tcp", addr)), release(net.ListenPacket("udp", addr))) != nil {
			return false
		}
	}
	return true
}

func release(socket io.Closer, err error) error {
	if err != nil {
		return err
	}
	return socket.Close()
}
