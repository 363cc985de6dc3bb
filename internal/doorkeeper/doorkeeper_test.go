package doorkeeper

import "testing"

func TestAKeeperKnowsWhoKnockedLatelyAndForgetsTheRest(t *testing.T) {
	var k Filter
	mistaken := 0
	for client := range uint64(5 * generation / 2) {
		if k.TestAndAdd(client) {
			mistaken++
		}
	}
	if share := float64(mistaken) / (2.5 * generation); share > 2*falsePositives {
		t.Errorf("it mistook %.4f of the newcomers", share)
	}
	remembered := func(first uint64) (n int) {
		for client := range uint64(1000) {
			if k.TestAndAdd(first + client) {
				n++
			}
		}
		return n
	}
	if old, late := remembered(0), remembered(3*generation/2); old > 10 || late != 1000 {
		t.Errorf("of 1000, it remembers %d from long ago and %d from a generation ago", old, late)
	}
}
