package main

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"mcptap/internal/admin"
	"mcptap/internal/config"
	"mcptap/internal/sensor"
)

// operator is what a command that runs until it is stopped offers an SRE: the admin listener, and a reload on SIGHUP.
type operator struct {
	*admin.Server
	app     *app
	hangups chan os.Signal

	mu     sync.Mutex
	sensor *sensor.Sensor
	// inForce is the configuration that the sensor runs with.
	inForce config.Config
}

// newOperator catches SIGHUP from now on. Its caller calls Listen, attend and, after the sensor has closed, close.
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

// attend makes s the sensor that is reported on and reloaded, and nil says that there is none.
func (o *operator) attend(s *sensor.Sensor) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sensor, o.inForce = s, *o.app.cfg
	if s == nil {
		o.Watch(nil)
	} else {
		o.Watch(s.Stats)
	}
}

func (o *operator) running() *sensor.Sensor {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sensor
}

func (o *operator) close() {
	signal.Stop(o.hangups)
	close(o.hangups)
	o.Close()
}

func (o *operator) reload() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sensor == nil {
		return
	}
	log := o.app.log
	cfg, err := o.app.loader.Load()
	if err == nil {
		err = o.sensor.Reconfigure(cfg.Config)
	}
	o.Reloaded(err)
	if err != nil {
		log.Error().Err(err).Msg("the new configuration is bad, so the old one stays in force")
		return
	}
	applied := config.Changed(&o.inForce.Pipeline, &cfg.Pipeline)
	o.inForce.Pipeline = cfg.Pipeline
	log.Info().Strs("changed", applied).Msg("reloaded")
	if waiting := config.Changed(&o.inForce, cfg); len(waiting) > 0 {
		log.Error().Strs("settings", waiting).Msg("these settings take effect only after a restart")
	}
}
