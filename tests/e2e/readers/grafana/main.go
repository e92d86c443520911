// Prints the events that Grafana's JFR parser finds, as a line each: its kind, and its trace and span id if the parser
// reads them for that kind.
package main

import (
	"fmt"
	"io"
	"log"
	"os"

	"github.com/grafana/jfr-parser/parser"
)

func printIds(kind string, high, low, span uint64) {
	fmt.Printf("%s %016x%016x %016x\n", kind, high, low, span)
}

func main() {
	recording, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	p := parser.NewParser(recording, parser.Options{})
	for {
		kind, err := p.ParseEvent()
		if err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		switch kind {
		case p.TypeMap.T_EXECUTION_SAMPLE:
			printIds("cpu", p.ExecutionSample.TraceIdHi, p.ExecutionSample.TraceIdLo, p.ExecutionSample.SpanId)
		case p.TypeMap.T_WALL_CLOCK_SAMPLE:
			printIds("wall", p.WallClockSample.TraceIdHi, p.WallClockSample.TraceIdLo, p.WallClockSample.SpanId)
		case p.TypeMap.T_MONITOR_ENTER:
			printIds("monitor", p.JavaMonitorEnter.TraceIdHi, p.JavaMonitorEnter.TraceIdLo, p.JavaMonitorEnter.SpanId)
		case p.TypeMap.T_ALLOC_SAMPLE:
			fmt.Println("alloc")
		case p.TypeMap.T_THREAD_PARK:
			fmt.Println("park")
		case p.TypeMap.T_LIVE_OBJECT:
			fmt.Println("live")
		}
	}
}
