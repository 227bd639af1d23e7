package main

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"mcptap/internal/admin"
	"mcptap/internal/config"
	"mcptap/internal/engine"
)

// operator is what a command that runs until it is stopped offers an SRE: the admin listener, and a reload on SIGHUP.
type operator struct {
	*admin.Server
	app     *app
	hangups chan os.Signal

	mu     sync.Mutex
	engine *engine.Engine
	// inForce is the configuration that the engine runs with.
	inForce config.Config
}

// newOperator catches SIGHUP from now on. Its caller calls Listen, attend and, after the engine has closed, close.
func (a *app) newOperator() *operator {
	o := &operator{Server: admin.New(a.cfg.Admin, buildVersion(), a.log), app: a, hangups: make(chan os.Signal, 1)}
	o.HandleAPI("GET /v1/decision", admin.Decisions(o.running))
	signal.Notify(o.hangups, syscall.SIGHUP)
	go func() {
		for range o.hangups {
			o.reload()
		}
	}()
	return o
}

// attend makes e the engine that is reported on and reloaded, and nil says that there is none.
func (o *operator) attend(e *engine.Engine) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.engine = e
	o.inForce = *o.app.cfg
	if e == nil {
		o.Watch(nil)
	} else {
		o.Watch(e.Stats)
	}
}

func (o *operator) running() *engine.Engine {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.engine
}

func (o *operator) close() {
	signal.Stop(o.hangups)
	close(o.hangups)
	o.Close()
}

func (o *operator) reload() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.engine == nil {
		return
	}
	log := o.app.log
	cfg, err := o.app.loader.Load()
	if err == nil {
		err = o.engine.Reconfigure(cfg.Tracking)
	}
	o.Reloaded(err)
	if err != nil {
		log.Error().Err(err).Msg("the new configuration is bad, so the old one stays in force")
		return
	}
	applied := config.Changed(&o.inForce.Tracking, &cfg.Tracking)
	o.inForce.Tracking = cfg.Tracking
	log.Info().Strs("changed", applied).Msg("reloaded")
	if waiting := config.Changed(&o.inForce, cfg); len(waiting) > 0 {
		log.Error().Strs("settings", waiting).Msg("these settings take effect only after a restart")
	}
}
