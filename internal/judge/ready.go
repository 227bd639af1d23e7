package judge

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"mcptap/baseline"
)

const (
	// checkWritingEvery is how soon an idle judge learns that it has lost the right to write.
	checkWritingEvery = 5 * time.Minute
	cannotWrite       = "this judge is not ready, since it cannot write the baseline topic"
)

// writeFaults holds why the baseline topic cannot be written. The two are apart, since a topic may take a trial and refuse the records.
type writeFaults struct {
	mu                sync.Mutex
	trial, publishing error
}

func (f *writeFaults) noteTrial(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trial = err
	return err
}

func (f *writeFaults) notePublishing(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.publishing = err
	if err == nil {
		f.trial = nil
	}
	return err
}

// endPublishing leaves a fault that was given up on for the next trial to confirm.
func (f *writeFaults) endPublishing() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.publishing != nil {
		f.trial = f.publishing
	}
	f.publishing = nil
}

func (f *writeFaults) current() (trial, publishing error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trial, f.publishing
}

// Ready returns why the judge cannot keep what it learns, or nil. It goes on judging meanwhile, since its findings still page.
func (j *Judge) Ready() error {
	trial, publishing := j.faults.current()
	if err := cmp.Or(publishing, trial); err != nil {
		return fmt.Errorf("cannot write the baseline topic: %w", err)
	}
	return nil
}

func (j *Judge) tryWriting(ctx context.Context) error {
	return j.faults.noteTrial(j.topic.TryWriting(ctx))
}

// watchWriting tries a write now and then, and all the time while that fails, until ctx ends.
func (j *Judge) watchWriting(ctx context.Context) {
	tried := time.Now()
	for sleep(ctx, followEvery) == nil {
		fault, _ := j.faults.current()
		if fault == nil && time.Since(tried) < checkWritingEvery {
			continue
		}
		err := j.retry(ctx, cannotWrite, func() error { return j.tryWriting(ctx) })
		if err == nil && fault != nil {
			j.log.Info().Msg("the baseline topic takes writes again")
		}
		tried = time.Now()
	}
}

// publish writes the baseline topic, however many attempts it takes before ctx ends.
func (j *Judge) publish(ctx context.Context, batches []baseline.Batch) error {
	defer j.faults.endPublishing()
	return j.retry(ctx, cannotWrite, func() error { return j.faults.notePublishing(j.mirror.Publish(ctx, batches)) })
}
