package doorkeeper

import "testing"

func TestFilterRemembersRecentClientsAndForgetsOldOnes(t *testing.T) {
	var filter Filter
	mistaken := 0
	for client := range uint64(5 * generationSize / 2) {
		if filter.TestAndAdd(client) {
			mistaken++
		}
	}
	if fraction := float64(mistaken) / (2.5 * generationSize); fraction > 2*falsePositiveRate {
		t.Errorf("%.4f of the new clients were reported as seen", fraction)
	}
	remembered := func(first uint64) (n int) {
		for client := range uint64(1000) {
			if filter.TestAndAdd(first + client) {
				n++
			}
		}
		return n
	}
	if old, recent := remembered(0), remembered(3*generationSize/2); old > 10 || recent != 1000 {
		t.Errorf("of 1000 clients, the filter remembers %d from long ago and %d from a generation ago", old, recent)
	}
}
