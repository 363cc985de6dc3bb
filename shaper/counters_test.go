package shaper

import (
	"testing"
	"time"
)

func TestUsageCoversTheLastSecond(t *testing.T) {
	s, link := newLink(10 * Mbit)
	s.onLink(link, Settings{}, func() {
		s.sender(1).flood(1000, 1200, 3100*ms)
		s.sender(2).flood(100, 1000, 3100*ms)
		s.writer(3)
	})
	s.run(3100 * ms)
	near(t, "the shaper's rate", s.Usage().Rate, 10*Mbit, 0.01)
	near(t, "the link's rate", link.Usage().Rate, 10*Mbit, 0.01)
	near(t, "the wait", s.Usage().MeanWait, 100*ms, 0.15)
	busiest := s.Busiest(2)
	if len(busiest) != 2 || busiest[0].Client != clientNumber(1) || busiest[1] != s.ClientUsage(clientNumber(2)) {
		t.Fatalf("the busiest are %v", busiest)
	}
	near(t, "the light client", busiest[1].Rate, 100*KB, 0.02)

	s.run(2 * time.Second)
	usage, stats, counted := s.Usage(), s.Stats(), int64(0)
	for _, n := range usage.Waits.Counts {
		counted += n
	}
	if usage.Rate != 0 || usage.MeanWait != 0 || counted != stats.Passed || usage != link.Usage() || usage.Overflowed == 0 {
		t.Errorf("when idle: %+v, the link %+v, and %+v", usage, link.Usage(), stats)
	}
}
