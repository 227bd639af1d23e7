package few

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMapAgreesWithABuiltInOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var got Map[int, int]
	var order []int
	want := map[int]int{}
	for i := range 1000 {
		key := rng.IntN(10 * searched)
		first, known := want[key]
		if value, ok := got.Get(key); value != first || ok != known {
			t.Fatalf("key %d of %d has %d, %t; want %d, %t", key, len(want), value, ok, first, known)
		}
		if got.Add(key, i) == known {
			t.Fatalf("key %d of %d: Add should have reported %t", key, len(want), !known)
		}
		if !known {
			want[key], order = i, append(order, i)
		}
	}
	if values := slices.Collect(got.Values); !slices.Equal(values, order) || got.Len() != len(want) {
		t.Errorf("%d values %v, want %v", got.Len(), values, order)
	}
}
