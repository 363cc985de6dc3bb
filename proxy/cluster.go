package proxy

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy/internal/cluster"
	"github.com/weir/weir/shaper"
)

// A ClusterStatus is how a server stands in its cluster.
type ClusterStatus struct {
	Name  string
	Redis config.RedisURL
	// Connected says that Redis answers. If not, each limit is divided by Instances.
	Connected bool
	Error     string
	Instances int
	Buckets   int   // that are shared, and in use
	Failures  int64 // of calls to Redis
	// Lower names the limits that another instance has set lower, and that hold so.
	Lower []string
}

func (s *Server) clusterStatus() *ClusterStatus {
	if s.member == nil {
		return nil
	}
	c, m := s.config.Cluster, s.member.Status()
	return &ClusterStatus{
		Name: cmp.Or(c.Name, config.DefaultCluster), Redis: c.Redis, Connected: m.Connected, Error: m.Error,
		Instances: m.Instances, Buckets: m.Leases, Failures: m.Failures, Lower: m.Lower,
	}
}

// join returns the member for c, which may be the present one, or nil.
func (s *Server) join(c config.Cluster) (*cluster.Member, error) {
	switch old := s.config.Cluster; {
	case c == old:
		return s.member, nil
	case c == config.Cluster{}:
		return nil, nil
	case c.Redis == old.Redis && c.Name == old.Name && s.member.Status().Connected: // Redis knows the instances better
		return s.member, nil
	default:
		return cluster.Join(cluster.Settings{URL: string(c.Redis), Name: cmp.Or(c.Name, config.DefaultCluster), Instances: c.Instances}, s.scheduler, s.log)
	}
}

// leave closes a member, unless it is nil or stays. It does not wait for Redis.
func (s *Server) leave(m, stays *cluster.Member) {
	if m != nil && m != stays {
		s.drains.Go(m.Close)
	}
}

// A seat is a proxy's or a link's place in a cluster. The zero value is none.
type seat struct {
	member *cluster.Member
	name   string
}

func newSeat(m *cluster.Member, clustered bool, kind, name string) seat {
	if !clustered {
		return seat{}
	}
	return seat{m, kind + ":" + url.QueryEscape(name) + ":"}
}

func (s seat) pooled(d config.Direction) shaper.Pooled {
	if s.member == nil {
		return shaper.Pooled{}
	}
	return shaper.Pooled{Pool: s.member.Pool, Name: s.name + string(d)}
}

// A clusteredAdmitter implements [listener.Confirmer].
type clusteredAdmitter struct {
	*cluster.Admitter
	perProxy bool
}

func (a clusteredAdmitter) whom(client shaper.Client) shaper.Client {
	if a.perProxy {
		return shaper.Client{}
	}
	return client
}

func (a clusteredAdmitter) Admit(client shaper.Client) (time.Duration, bool) {
	return a.Admitter.Admit(a.whom(client))
}

func (a clusteredAdmitter) Confirm(ctx context.Context, client shaper.Client) bool {
	return a.Admitter.Confirm(ctx, a.whom(client))
}

// SilenceRedisLog stops go-redis from logging each failed dial, in the whole process.
func SilenceRedisLog() { cluster.SilenceLibrary() }
