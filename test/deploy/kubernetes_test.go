//go:build deploy

package deploy

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"warren/test/harness"
)

const (
	manifest      = deployDir + "kubernetes/warren.yaml"
	serviceDomain = "default.svc.cluster.local"
)

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type podContainer struct {
	Env []struct {
		Name, Value string
		ValueFrom   map[string]map[string]string `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type resource struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Replicas        int
		ServiceName     string `yaml:"serviceName"`
		Management      string `yaml:"podManagementPolicy"`
		ClusterIP       string `yaml:"clusterIP"`
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		Template        struct {
			Spec struct{ Containers []podContainer }
		}
	}
}

// statefulSet does what Kubernetes would do with the manifest.
type statefulSet struct {
	resource
	podContainer
	network *network
	image   *image
	secrets []string
	pods    []*container
}

func readStatefulSet(t *testing.T) *statefulSet {
	file, err := os.Open(manifest)
	must(t, err)
	defer file.Close()
	resources := map[string]resource{}
	for decoder := yaml.NewDecoder(file); ; {
		var r resource
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		resources[r.Kind+"/"+r.Metadata.Name] = r
	}
	set := resources["StatefulSet/warren"]
	if headless := resources["Service/"+set.Spec.ServiceName].Spec; set.Spec.Management != "Parallel" || headless.ClusterIP != "None" || !headless.PublishNotReady {
		t.Fatal("the pods must start together, and be in DNS before they are ready")
	}
	_, secrets := newSecrets(t)
	return &statefulSet{set, set.Spec.Template.Spec.Containers[0], newNetwork(t, "10.244.0.0/24", serviceDomain), readImage(t), secrets, nil}
}

func (s *statefulSet) scale(replicas int) {
	for len(s.pods) < replicas {
		s.pods = append(s.pods, &container{image: s.image, volume: s.network.t.TempDir(), target: s.Mounts[0].Path})
		s.create(len(s.pods) - 1)
	}
}

// create starts a pod on a new address. DNS learns of that only later.
func (s *statefulSet) create(ordinal int) {
	pod := s.pods[ordinal]
	pod.host = s.network.addHost(fmt.Sprint(s.Metadata.Name, "-", ordinal), s.network.freshAddress())
	pod.env = slices.Clone(s.secrets)
	for _, variable := range s.Env {
		if variable.ValueFrom["fieldRef"]["fieldPath"] == "status.podIP" {
			variable.Value = pod.ip.String()
		}
		pod.env = append(pod.env, variable.Name+"="+variable.Value)
	}
	pod.start()
	s.await(pod, s.Startup)
	s.await(pod, s.Liveness) // Even with no majority.
}

func (s *statefulSet) port(pod *container, name string) string {
	for _, port := range s.Ports {
		if port.Name == name {
			return pod.addr(port.Number)
		}
	}
	s.network.t.Fatalf("no port is named %s", name)
	return ""
}

func (s *statefulSet) await(pod *container, p probe) {
	harness.Eventually(s.network.t, pod.name+"'s probe", func() error { return get("http://"+s.port(pod, p.HTTPGet.Port)+p.HTTPGet.Path, nil) })
}

// settle brings DNS up to date, and waits until all pods are ready.
func (s *statefulSet) settle() {
	var ips []netip.Addr
	for _, pod := range s.pods {
		ips = append(ips, pod.ip)
	}
	s.network.publish(s.Spec.ServiceName+"."+serviceDomain, ips...)
	for _, pod := range s.pods {
		s.await(pod, s.Readiness)
	}
}

func TestKubernetesSchema(t *testing.T) { run(t, "kubernetes-validate", "--strict", manifest) }

func TestKubernetes(t *testing.T) {
	s := readStatefulSet(t)
	app := &client{t: t, secrets: s.secrets}
	s.scale(s.Spec.Replicas)
	s.settle()

	for ordinal, pod := range slices.Backward(s.pods) { // A rolling update.
		if code := pod.Terminate(); code != 0 {
			t.Errorf("%s exited with %d", pod.name, code)
		}
		pod.unplug()
		app.send(s.port(s.pods[(ordinal+1)%len(s.pods)], "amqp"))
		s.create(ordinal)
		s.settle()
	}

	for _, pod := range s.pods { // All are lost at once, and come back elsewhere.
		pod.Kill()
		pod.unplug()
	}
	for ordinal := range s.pods {
		s.create(ordinal)
	}
	s.settle()

	s.scale(5)
	s.settle()
	app.awaitCluster(s.port(s.pods[4], "http"), s.pods)
	app.receiveAll(s.port(s.pods[4], "amqp"))
}
