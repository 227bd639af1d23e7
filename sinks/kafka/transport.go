package kafka

import (
	"context"
	"errors"
	"net"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/produce"
)

// transport keeps only the error codes of a broker that was sent a credential, since its own words may echo that in any encoding.
type transport struct{ *kafkago.Transport }

// RoundTrip implements kafkago.RoundTripper.
func (t transport) RoundTrip(ctx context.Context, addr net.Addr, req protocol.Message) (protocol.Message, error) {
	res, err := t.Transport.RoundTrip(ctx, addr, req)
	if t.SASL == nil {
		return res, err
	}
	if code, ok := errors.AsType[kafkago.Error](err); ok {
		return nil, code
	}
	dropErrorMessages(res)
	return res, err
}

// dropErrorMessages covers the requests that mcptap sends whose responses have any.
func dropErrorMessages(response protocol.Message) {
	switch res := response.(type) {
	case *produce.Response:
		for _, topic := range res.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].ErrorMessage = ""
			}
		}
	case *createtopics.Response:
		for i := range res.Topics {
			res.Topics[i].ErrorMessage = ""
		}
	case *describeconfigs.Response:
		for i := range res.Resources {
			res.Resources[i].ErrorMessage = ""
		}
	}
}
