// Uses the processor in a goroutine, for about as many milliseconds as each line says.
package main

import (
	"fmt"
	"time"
)

var total int

//go:noinline
func spin(milliseconds int) {
	for start := time.Now(); time.Since(start).Milliseconds() < int64(milliseconds); {
		for i := 0; i < 100000; i++ {
			total += i
		}
	}
}

//go:noinline
func work(milliseconds int, done chan bool) {
	spin(milliseconds)
	done <- true
}

func main() {
	var milliseconds int
	done := make(chan bool)

	fmt.Println("ready")
	for {
		if _, err := fmt.Scanln(&milliseconds); err != nil {
			return
		}
		go work(milliseconds, done)
		fmt.Println(<-done)
	}
}
