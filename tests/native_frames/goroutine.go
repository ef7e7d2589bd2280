// For NativeCall.java: spins in a goroutine, in functions whose names look like GCC's suffixes.
package main

import "C"

import "time"

type counter struct{ value int }

//go:noinline
func (c *counter) spin() {
	for i := 0; i < 10_000_000; i++ {
		c.value += i
	}
}

//go:noinline
func cold(c *counter) { c.spin() }

//go:noinline
func part(done chan bool) {
	// The agent finds a thread that the JVM did not start within a second.
	for start := time.Now(); time.Since(start) < 2500*time.Millisecond; {
		cold(&counter{})
	}
	done <- true
}

//export Java_NativeCall_run
func Java_NativeCall_run() {
	done := make(chan bool)
	go func() { part(done) }()
	<-done
}

func main() {}
