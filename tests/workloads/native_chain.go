// Burns CPU on a goroutine, under a known chain of calls, and then keeps the collector busy.
package main

import "runtime"

type cart struct{ total int }

var kept [][]byte

//go:noinline
func (c *cart) add() {
	for i := 0; i < 1000000; i++ {
		c.total += c.total>>3 + i
	}
}

//go:noinline
func checkout(done chan bool) {
	var c cart
	for i := 0; i < 400; i++ {
		c.add()
	}
	done <- true
}

func main() {
	done := make(chan bool)
	go checkout(done)
	<-done
	for i := 0; i < 20; i++ {
		for j := 0; j < 10000; j++ {
			kept = append(kept, make([]byte, 16))
		}
		runtime.GC()
	}
}
