// Package footprint says how much of the heap plain data takes, for the machine's account.
//
// A cost follows from the content alone, so that it is equal on every replica and after a restore.
// It errs high on a 64-bit processor.
package footprint

// Bytes is the cost of n bytes in one piece, which the allocator rounds up.
func Bytes(n int) int64 {
	const finelyRounded, page = 256, 8 << 10
	if n <= finelyRounded {
		return int64(n+15) &^ 15
	}
	return int64(n + min(n/4, page))
}

// Strings is the cost of what the strings point to.
func Strings(texts ...string) (total int64) {
	for _, text := range texts {
		total += Bytes(len(text))
	}
	return total
}

// Appended is the cost of a slice that has grown an item at a time.
func Appended(items, itemBytes int) int64 {
	bytes := int64(items) * int64(itemBytes)
	return min(bytes*9/4, bytes*3/2+8<<10)
}
