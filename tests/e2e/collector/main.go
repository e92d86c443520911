// Runs the OpenTelemetry Collector's OTLP receiver on loopback. It prints its URL, and then a line for each request
// that the receiver hands on: what the Collector would export, in base64.
package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"log"
	"net"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func consume(_ context.Context, profiles pprofile.Profiles) error {
	encoded, err := (&pprofile.ProtoMarshaler{}).MarshalProfiles(profiles)
	if err == nil {
		_, err = fmt.Println(base64.StdEncoding.EncodeToString(encoded))
	}
	return err
}

func main() {
	// The receiver does not tell which port it got, so a free one is found for it.
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	listener.Close()

	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig().(*otlpreceiver.Config)
	config.Protocols.HTTP.GetOrInsertDefault().ServerConfig.NetAddr.Endpoint = listener.Addr().String()
	settings := receivertest.NewNopSettings(factory.Type())
	receiver := must(factory.CreateProfiles(context.Background(), settings, config, must(xconsumer.NewProfiles(consume))))
	if err := receiver.Start(context.Background(), componenttest.NewNopHost()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	select {}
}
