package queue_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
	"github.com/weir/weir/queue"
)

type node = queue.Queue[string, packet]

type packet struct{ number, size int }

var unbounded = packets(math.MaxInt)

// A tree numbers its entries in the order in which they are pushed.
type tree struct {
	root   node
	rules  queue.Rules
	pushed int
}

func newTree(rules queue.Rules) *tree {
	t := &tree{rules: rules}
	t.root.Init("root", nil, queue.Datagrams)
	t.root.SetRules(rules)
	t.rules.Bound = unbounded
	return t
}

func (t *tree) add(name string, parent *node, kind queue.Kind) *node {
	n := new(node)
	n.Init(name, parent, kind)
	n.SetRules(t.rules)
	return n
}

// push returns the numbers of the entries that were dropped.
func (t *tree) push(leaf *node, size int) (dropped []int) {
	t.pushed++
	leaf.Push(packet{t.pushed, size}, queue.Load{Bytes: size, Packets: 1}, int64(t.pushed))
	leaf.DropExcess(func(_ string, p packet) { dropped = append(dropped, p.number) })
	return dropped
}

// serve serves up to n entries, and returns the names of their leaves in order.
func (t *tree) serve(n int) (served string) {
	for leaf := t.root.Next(); leaf != nil && len(served) < n; leaf = t.root.Next() {
		leaf.Charge(leaf.Pop().size, &t.root)
		served += leaf.Owner
	}
	return served
}

func packets(n int) queue.Load { return queue.Load{Bytes: math.MaxInt, Packets: n} }

func TestOverflow(t *testing.T) {
	tests := map[string]struct {
		rules   queue.Rules
		pushes  string // the leaf of each entry
		dropped []int
	}{
		"the newest of the longest": {queue.Rules{Bound: packets(4)}, "aaabb", []int{3}},
		"the oldest of the longest": {queue.Rules{Bound: packets(4), DropOldest: true}, "baaab", []int{2}},
		"in order, the arrival":     {queue.Rules{Bound: packets(4), InOrder: true}, "aaaab", []int{5}},
		"in order, the oldest":      {queue.Rules{Bound: packets(4), InOrder: true, DropOldest: true}, "baaaa", []int{1}},
		"zero holds nothing":        {queue.Rules{Bound: packets(0)}, "ab", []int{1, 2}},
		"one of any size fits":      {queue.Rules{Bound: queue.Load{Bytes: 1, Packets: math.MaxInt}}, "aa", []int{2}},
	}
	for name, test := range tests {
		tr := newTree(test.rules)
		leaves := map[rune]*node{'a': tr.add("a", &tr.root, queue.Datagrams), 'b': tr.add("b", &tr.root, queue.Datagrams)}
		var dropped []int
		for _, leaf := range test.pushes {
			dropped = append(dropped, tr.push(leaves[leaf], 100)...)
		}
		if !slices.Equal(dropped, test.dropped) {
			t.Errorf("%s: dropped %v, want %v", name, dropped, test.dropped)
		}
	}
}

func TestServiceIsFairByClientAndThenByFlow(t *testing.T) {
	tr := newTree(queue.Rules{Bound: unbounded})
	many, one := tr.add("", &tr.root, queue.Datagrams), tr.add("", &tr.root, queue.Datagrams)
	a, b, c := tr.add("a", many, queue.Datagrams), tr.add("b", many, queue.Datagrams), tr.add("c", one, queue.Datagrams)
	for range 1000 {
		tr.push(a, 100)
		tr.push(b, 400)
		tr.push(c, 200)
	}
	// Of 160,000 bytes, c should get half, and a and b a quarter each.
	served := tr.serve(900)
	for leaf, want := range map[string]int{"a": 400, "b": 100, "c": 400} {
		if got := strings.Count(served, leaf); got < want-4 || got > want+4 {
			t.Errorf("%s was served %d times, want about %d", leaf, got, want)
		}
	}
}

func TestNewLeavesCannotStarveABackloggedLeaf(t *testing.T) {
	tr := newTree(queue.Rules{Bound: unbounded})
	old := tr.add("o", &tr.root, queue.Datagrams)
	var served string
	for range 300 {
		tr.push(old, 1000)
		tr.push(tr.add("n", &tr.root, queue.Datagrams), 1000)
		tr.push(tr.add("n", &tr.root, queue.Datagrams), 1000)
		served += tr.serve(2)
	}
	if got := strings.Count(served[100:], "o"); got < 10 {
		t.Errorf("the old flow was served %d times of 500", got)
	}
}

func TestInOrderServesTheOldestUnpausedEntry(t *testing.T) {
	tr := newTree(queue.Rules{Bound: unbounded, InOrder: true})
	client := tr.add("", &tr.root, queue.Datagrams)
	leaves := map[rune]*node{'a': tr.add("a", client, queue.Datagrams), 'b': tr.add("b", client, queue.Datagrams), 'c': tr.add("c", &tr.root, queue.Datagrams)}
	for _, leaf := range "aabcbacc" {
		tr.push(leaves[leaf], 100)
	}
	leaves['b'].Pause(queue.AllKinds)
	served := tr.serve(4)
	leaves['b'].Pause(0)
	if served += tr.serve(9); served != "aacabbcc" {
		t.Errorf("served %s, want aacabbcc", served)
	}
}

func TestPausingOneKindLetsTheOtherPass(t *testing.T) {
	tr := newTree(queue.Rules{Bound: unbounded})
	client := tr.add("", &tr.root, queue.Streams)
	tr.push(tr.add("d", client, queue.Datagrams), 1)
	stream := tr.add("s", client, queue.Streams)
	tr.push(stream, 100)
	tr.push(stream, 100)
	tr.root.Pause(queue.Datagrams)
	served := tr.serve(9)
	tr.root.Pause(0)
	if served += tr.serve(9); served != "ssd" {
		t.Errorf("served %s, want ssd", served)
	}
}

func TestEveryEntryIsServedInOrderDroppedOrHeld(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		bound := queue.Load{Bytes: rapid.IntRange(0, 5000).Draw(t, "bytes"), Packets: rapid.IntRange(0, 20).Draw(t, "packets")}
		tr := newTree(queue.Rules{
			Bound:      bound,
			DropOldest: rapid.Bool().Draw(t, "drop oldest"),
			InOrder:    rapid.Bool().Draw(t, "in order"),
		})
		clients := []*node{tr.add("", &tr.root, queue.Datagrams), tr.add("", &tr.root, queue.Datagrams)}
		var leaves []*node
		for i := range 5 {
			leaves = append(leaves, tr.add("", clients[i%2], queue.Datagrams))
		}
		gone, last := 0, make(map[*node]int)
		for range 300 {
			leaf := leaves[rapid.IntRange(0, 4).Draw(t, "leaf")]
			switch op := rapid.IntRange(0, 9).Draw(t, "op"); {
			case op == 0:
				leaf.Pause(rapid.SampledFrom([]queue.Kind{0, queue.AllKinds}).Draw(t, "pause"))
			case op < 7:
				gone += len(tr.push(leaf, rapid.IntRange(1, 1500).Draw(t, "size")))
			case tr.root.Next() != nil:
				leaf = tr.root.Next()
				e := leaf.Pop()
				leaf.Charge(e.size, &tr.root)
				if e.number <= last[leaf] {
					t.Fatalf("%d came after %d", e.number, last[leaf])
				}
				last[leaf] = e.number
				gone++
			}
			load := tr.root.Load()
			if gone+tr.root.Len() != tr.pushed || load.Packets > bound.Packets || load.Bytes > bound.Bytes && load.Packets > 1 {
				t.Fatalf("of %d, %d are gone and %d held, with %+v in %+v", tr.pushed, gone, tr.root.Len(), load, bound)
			}
		}
	})
}
