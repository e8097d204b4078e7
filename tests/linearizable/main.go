// Command linearizable checks with Porcupine the histories of conditional writes that the fault tests record.
//
//	go run . FOLDER
//
// Each file in FOLDER is a history, with a line of JSON for each call (see tests/workload/registers.rs).
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// patience is how long the search may take for one row. Running out of it is a failure.
const patience = time.Minute

// A call is a read or a compare-and-set on one row. A row that does not exist has the value zero.
type call struct {
	Key        int
	Start, End int64
	// Swap is nil for a read.
	Swap *struct{ Old, New int64 }
	// Found is nil if the outcome is unknown. Such a call never ends, so it may come after all others.
	Found *int64
}

var register = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		value, c := state.(int64), input.(call)
		possible := c.Found == nil || *c.Found == value
		if c.Swap != nil && c.Swap.Old == value {
			return possible, c.Swap.New
		}
		return possible, value
	},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: linearizable FOLDER")
	}
	entries, err := os.ReadDir(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	calls := 0
	for _, entry := range entries {
		history, err := os.Open(filepath.Join(os.Args[1], entry.Name()))
		if err != nil {
			log.Fatal(err)
		}
		count, err := check(history)
		if err = errors.Join(err, history.Close()); err != nil {
			log.Fatalf("%s: %v", history.Name(), err)
		}
		calls += count
	}
	if calls == 0 {
		log.Fatalf("%s holds no calls", os.Args[1])
	}
	fmt.Printf("Porcupine: %d calls in %d histories are linearizable\n", calls, len(entries))
}

// check returns how many calls a history has, or what is wrong with it.
func check(history io.Reader) (int, error) {
	rows, found, count := map[int][]porcupine.Operation{}, map[int64]bool{}, 0
	for decoder := json.NewDecoder(history); decoder.More(); count++ {
		var c call
		if err := decoder.Decode(&c); err != nil {
			return 0, err
		}
		rows[c.Key] = append(rows[c.Key], porcupine.Operation{Input: c, Call: c.Start, Return: c.End})
		if c.Found != nil {
			found[*c.Found] = true
		}
	}
	// A swap of unknown outcome whose value nobody found can always come last. Each one left in doubles the search.
	isUnseen := func(operation porcupine.Operation) bool {
		c := operation.Input.(call)
		return c.Found == nil && !found[c.Swap.New]
	}
	for key, operations := range rows {
		operations = slices.DeleteFunc(operations, isUnseen)
		switch porcupine.CheckOperationsTimeout(register, operations, patience) {
		case porcupine.Illegal:
			return 0, fmt.Errorf("row %d is not linearizable", key)
		case porcupine.Unknown:
			return 0, fmt.Errorf("row %d has no verdict after %v", key, patience)
		}
	}
	return count, nil
}
