package queue

import "testing"

const chunk = 64 << 10

// fill reserves as much as a share may hold, and returns how much that is.
func fill(s *Account) (held int) {
	for s.Reserve(chunk) {
		held += chunk
	}
	return held
}

func TestAGroupOfStuckHoldersLeavesRoomForOtherGroups(t *testing.T) {
	const limit = 1 << 30
	memory, proxy := NewMemory(limit), new(Account)
	client := &Account{Parent: proxy}
	for range 5000 {
		fill(&Account{Memory: memory, Parent: client})
	}
	if used := memory.Used(); used > limit*51/100 {
		t.Errorf("one client holds %d bytes", used)
	}
	neighbour := &Account{Memory: memory, Parent: &Account{Parent: proxy}}
	stranger := &Account{Memory: memory, Parent: &Account{Parent: new(Account)}}
	if neighbour.Available() < limit/20 || stranger.Available() < limit/5 {
		t.Errorf("another client may hold %d bytes, and one of another proxy %d", neighbour.Available(), stranger.Available())
	}
}

func TestAHolderThatPassesDataOnOutgrowsStuckOnes(t *testing.T) {
	memory, client := NewMemory(1<<30), new(Account)
	for range 70 {
		fill(&Account{Memory: memory, Parent: client})
	}
	moving, held := &Account{Memory: memory, Parent: client}, 0
	for range 10 {
		held = fill(moving)
		moving.Release(held)
	}
	if held < 2<<20 {
		t.Errorf("after ten rounds it may hold %d bytes", held)
	}
}
