package queue

import "testing"

const chunk = 64 << 10

// fill reserves as much as a share may hold, and returns how much that is.
func fill(s *Share) (held int) {
	for s.Reserve(chunk) {
		held += chunk
	}
	return held
}

func TestAGroupOfStuckHoldersLeavesRoomForOtherGroups(t *testing.T) {
	const limit = 1 << 30
	memory, proxy := NewMemory(limit), new(Share)
	client := &Share{Group: proxy}
	for range 5000 {
		fill(&Share{Of: memory, Group: client})
	}
	if used := memory.Used(); used > limit*51/100 {
		t.Errorf("one client holds %d bytes", used)
	}
	neighbour := &Share{Of: memory, Group: &Share{Group: proxy}}
	stranger := &Share{Of: memory, Group: &Share{Group: new(Share)}}
	if neighbour.Room() < limit/20 || stranger.Room() < limit/5 {
		t.Errorf("another client may hold %d bytes, and one of another proxy %d", neighbour.Room(), stranger.Room())
	}
}

func TestAHolderThatPassesDataOnOutgrowsStuckOnes(t *testing.T) {
	memory, client := NewMemory(1<<30), new(Share)
	for range 70 {
		fill(&Share{Of: memory, Group: client})
	}
	moving, held := &Share{Of: memory, Group: client}, 0
	for range 10 {
		held = fill(moving)
		moving.Release(held)
	}
	if held < 2<<20 {
		t.Errorf("after ten rounds it may hold %d bytes", held)
	}
}
