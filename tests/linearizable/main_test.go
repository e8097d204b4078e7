package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAWriteOfUnknownOutcomeMayShowLateButNotVanish(t *testing.T) {
	const history = `{"key":0,"start":1,"end":9223372036854775807,"swap":{"old":0,"new":1},"found":null}
		{"key":0,"start":2,"end":3,"swap":null,"found":%d}
		{"key":0,"start":4,"end":5,"swap":null,"found":%d}`
	for reads, linearizable := range map[[2]int]bool{{0, 0}: true, {0, 1}: true, {1, 0}: false, {0, 2}: false} {
		_, err := check(strings.NewReader(fmt.Sprintf(history, reads[0], reads[1])))
		if (err == nil) != linearizable {
			t.Errorf("reads of %v: %v", reads, err)
		}
	}
}
