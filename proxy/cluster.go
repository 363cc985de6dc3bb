package proxy

import (
	"net/url"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy/internal/cluster"
	"github.com/weir/weir/shaper"
)

// SilenceRedisLog stops go-redis from logging each failed dial. The setting is global to the
// process, so [Start] leaves the choice to the program.
func SilenceRedisLog() { logging.Disable() }

// A ClusterStatus describes a server's view of its cluster. It has these fields:
//
//   - Name and Redis identify the cluster.
//   - Connected is true while Redis answers. Otherwise Error says why it does not, and each
//     limit is divided by Instances.
//   - Buckets is the number of shared buckets that are in use.
//   - Failures is the number of calls to Redis that have failed.
//   - Lower has the names of the limits that another instance has set lower.
type ClusterStatus = cluster.Status

// memberFor returns the cluster member for c: the present member if it still fits, nil if c
// is empty, and otherwise a new member.
func (s *Server) memberFor(c config.Cluster) (*cluster.Member, error) {
	switch old := s.config.Cluster; {
	case c == old:
		return s.member, nil
	case c == config.Cluster{}:
		return nil, nil
	case c.Redis == old.Redis && c.Name == old.Name && s.member.Status().Connected:
		// Only the configured number of instances differs, and Redis has counted the real number.
		return s.member, nil
	default:
		return cluster.Join(c, s.scheduler, s.log.Logger)
	}
}

// closeUnusedMember closes m in the background, unless m is nil or is the member in use.
func (s *Server) closeUnusedMember(m, inUse *cluster.Member) {
	if m != nil && m != inUse {
		s.background.Go(m.Close)
	}
}

// A clusterScope names the limits of one proxy or link within a cluster. The zero value
// means that the limits are local.
type clusterScope struct {
	member *cluster.Member
	prefix string // The name of each limit starts with this, such as "proxy:web:".
}

// newClusterScope returns the scope of a proxy or a link. kind is "proxy" or "link".
func newClusterScope(m *cluster.Member, clustered bool, kind, name string) clusterScope {
	if !clustered {
		return clusterScope{}
	}
	return clusterScope{m, kind + ":" + url.QueryEscape(name) + ":"}
}

// pooled returns the shaper setting that shares the rate limits of one direction.
func (s clusterScope) pooled(d config.Direction) shaper.Pooled {
	if s.member == nil {
		return shaper.Pooled{}
	}
	return shaper.Pooled{Pool: s.member.Pool, Name: s.prefix + string(d)}
}
