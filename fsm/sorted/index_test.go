package sorted

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestIndexAgainstAMap(t *testing.T) {
	const keys = 12 * shardSize
	random := rand.New(rand.NewPCG(1, 2))
	var index Index[string, int]
	model := map[string]int{}
	for step := range 16 * keys {
		key := strconv.Itoa(random.IntN(keys))
		want, present := model[key]
		if got, ok := index.Lookup(key); got != want || ok != present || LookupBytes(&index, []byte(key)) != want || index.Len() != len(model) {
			t.Fatalf("step %d: %s is %d, %v, among %d", step, key, got, ok, index.Len())
		}
		if growing := step%(8*keys) < 2*keys; growing && random.IntN(10) > 0 {
			index.Put(key, step)
			model[key] = step
		} else if delete(model, key); index.Delete(key) != present {
			t.Fatalf("step %d: %s is deleted: %v", step, key, !present)
		}
	}
	if index.large != nil {
		t.Errorf("%d shards are kept for %d keys", len(index.large.all), index.Len())
	}
}

func TestNoShardIsLarge(t *testing.T) {
	var index Index[int, int]
	for key := range 100 * shardSize {
		index.Put(key<<20, key)
	}
	for _, s := range index.large.all {
		if len(s.entries) > 3*shardSize {
			t.Fatalf("a shard has %d entries", len(s.entries))
		}
	}
}
