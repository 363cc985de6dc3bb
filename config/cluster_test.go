package config

import (
	"fmt"
	"strings"
	"testing"
)

const (
	clustered    = web + "cluster = true\n"
	clusterTable = "[cluster]\ninstances = 3\nredis = \"redis://me:hunter2@db:6379/1\"\n"
)

func TestProblemsWithAClusterNameTheirFixAndNoPassword(t *testing.T) {
	t.Setenv(redisVariable, "")
	redis := func(value string) string { return clustered + "[cluster]\ninstances = 3\nredis = " + value }
	for text, want := range map[string]string{
		clustered:                                   `f:4: proxy.web.cluster: needs a [cluster] table`,
		web + clusterTable:                          `f:4: cluster: nothing is shared`,
		"cluster = true\n" + web:                    `f:1: cluster: is a table here`,
		clustered + "[cluster]\ninstances = 3":      `f:5: cluster.redis: is required`,
		clustered + "[cluster]\nredis='redis://db'": `f:5: cluster.instances: is required`,
		clustered + clusterTable + "url = 1":        `f:8: cluster.url: unknown key: the keys here are cluster.redis,`,
		redis(`"me:hunter2@db"`):                    `f:7: cluster.redis: is not a URL`,
		redis(`"redis://me:hunter2/x@db"`):          `f:7: cluster.redis: is not a URL`,
		redis(`"redis://me:1/hunter2@db"`):          `f:7: cluster.redis: has a path`,
		redis(`redis://me:hunter2@db`):              `f:7: not valid TOML`,

		clustered + "admit = { limit = '1/s', algorithm = 'sliding-log' }\n" + clusterTable: `f:5: proxy.web.admit.algorithm: must be "token-bucket" with cluster = true`,
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) || strings.ContainsAny(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngave %v\nwant %s", text, err, want)
		}
	}
}

func TestRedisVariableOverridesTheFileAndHidesItsPassword(t *testing.T) {
	t.Setenv(redisVariable, "rediss://:hunter3@elsewhere")
	c, err := Parse("f", []byte(onWan+wan+"cluster = true\n"+clusterTable))
	if shown := c.Describe() + fmt.Sprintf("%+v", c); err != nil || !c.Links[0].Cluster || !strings.Contains(shown, "rediss://elsewhere\n") || strings.Contains(shown, "hunter") {
		t.Errorf("got %v and %s", err, shown)
	}
	if c, err := Parse("f", []byte(web)); err != nil || c.Cluster != (Cluster{}) {
		t.Errorf("without the table: %v and %v", err, c.Cluster)
	}
}
