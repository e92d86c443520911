// Prints a profile as JSON, as pprof's own package reads and validates it.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/google/pprof/profile"
)

func main() {
	parsed, err := profile.Parse(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	measures := []string{}
	for _, measure := range parsed.SampleType {
		measures = append(measures, measure.Type+"/"+measure.Unit)
	}
	samples := []any{}
	for _, sample := range parsed.Sample {
		stack, places := []string{}, []any{}
		for _, location := range sample.Location {
			stack = append(stack, fmt.Sprintf("%s:%d", location.Line[0].Function.Name, location.Line[0].Line))
			places = append(places, []any{location.Mapping.File, location.Mapping.BuildID, location.Address})
		}
		samples = append(samples, map[string]any{
			"stack": stack, "places": places, "values": sample.Value, "labels": sample.Label,
		})
	}
	result := map[string]any{"measures": measures, "samples": samples, "start": parsed.TimeNanos, "period": parsed.Period}
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
}
