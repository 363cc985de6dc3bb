package queue

import (
	"slices"
	"testing"
)

const chunk = 64 << 10

// fill reserves as much as an account may hold, and returns the number of bytes.
func fill(a *Account) (held int) {
	for a.Reserve(chunk) {
		held += chunk
	}
	return held
}

func TestAGroupOfStalledAccountsLeavesRoomForOtherGroups(t *testing.T) {
	const limit = 1 << 30
	memory, proxy := NewMemory(limit), new(Account)
	client := &Account{Parent: proxy}
	for range 5000 {
		fill(&Account{Memory: memory, Parent: client})
	}
	if used := memory.Used(); used > limit*51/100 {
		t.Errorf("one client holds %d bytes", used)
	}
	otherClient := &Account{Memory: memory, Parent: &Account{Parent: proxy}}
	otherProxy := &Account{Memory: memory, Parent: &Account{Parent: new(Account)}}
	if otherClient.Available() < limit/20 || otherProxy.Available() < limit/5 {
		t.Errorf("another client may hold %d bytes, and a client of another proxy %d", otherClient.Available(), otherProxy.Available())
	}
}

func TestAnAccountThatReleasesMemoryOutgrowsStalledAccounts(t *testing.T) {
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
		t.Errorf("after ten rounds the account may hold %d bytes", held)
	}
}

func TestMemoryGrantsAllOrNothing(t *testing.T) {
	m := NewMemory(100)
	got := []bool{m.reserve(60), m.reserve(41), m.reserve(40)}
	m.release(60)
	if got = append(got, m.reserve(50)); !slices.Equal(got, []bool{true, false, true, true}) || m.Used() != 90 {
		t.Errorf("granted %v and uses %d", got, m.Used())
	}
}
