package judge

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
)

// refuseWrites answers each write to the baseline topic with the code that refusal returns, unless that is zero.
func (f *fleet) refuseWrites(refusal func(*kmsg.RecordBatch) kafkago.Error) {
	f.cluster.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		f.cluster.KeepControl()
		req := r.(*kmsg.ProduceRequest)
		if req.Topics[0].Topic != f.topic.Topic {
			return nil, nil, false
		}
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(req.Topics[0].Partitions[0].Records); err != nil {
			return nil, err, true
		}
		code := refusal(&batch)
		res := req.ResponseKind().(*kmsg.ProduceResponse)
		res.Topics = []kmsg.ProduceResponseTopic{{Topic: f.topic.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: int16(code)}}}}
		return res, nil, code != 0
	})
}

func (m *member) expectUnready(why string) {
	m.t.Helper()
	if err := m.Ready(); err == nil || !strings.Contains(err.Error(), why) {
		m.t.Errorf("want a fault that says %q, got %v", why, err)
	}
}

func TestTheBaselineTopicHonoursCompression(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.refuseWrites(func(batch *kmsg.RecordBatch) kafkago.Error {
		if kafkago.Compression(batch.Attributes&7) != kafkago.Gzip {
			return kafkago.UnsupportedForMessageFormat
		}
		return 0
	})
	snappy := f.start()
	snappy.expectUnready("--kafka-compression")
	snappy.stop()

	f.cfg.Outputs.Kafka.Compression = "gzip"
	f.list(files, "1", "read=Reads.")
	gzip := f.start()
	f.settle()
	must.Succeed(t, gzip.Ready())
}

func TestAnIdleJudgeKnowsThatItCannotWrite(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	var allowed atomic.Bool
	f.refuseWrites(func(*kmsg.RecordBatch) kafkago.Error {
		if allowed.Load() {
			return 0
		}
		return kafkago.TopicAuthorizationFailed
	})
	j := f.start()
	j.expectUnready("what this user may")
	if !bytes.Contains(j.logs.bytes(), []byte(cannotWrite)) {
		t.Errorf("the log has only %s", j.logs.bytes())
	}
	allowed.Store(true)
	sinktest.Eventually(t, "the judge is ready", func() bool { return j.Ready() == nil })
}

func TestAJudgeWhoseRecordsAreRefusedIsNotReady(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	var allowed atomic.Bool
	f.refuseWrites(func(batch *kmsg.RecordBatch) kafkago.Error {
		if batch.NumRecords == 1 || allowed.Load() {
			return 0
		}
		return kafkago.MessageSizeTooLarge
	})
	j := f.start()
	must.Succeed(t, j.Ready())
	f.list(files, "1", "read=Reads.", "write=Writes.")
	sinktest.Eventually(t, "the judge is not ready", func() bool { return j.Ready() != nil })
	must.Succeed(t, j.tryWriting(t.Context()))
	j.expectUnready("Too Large")
	allowed.Store(true)
	f.settle()
	must.Succeed(t, j.Ready())
	if n := total(t, j.counters.discards); n != 0 {
		t.Errorf("%d records were passed over", n)
	}
}
