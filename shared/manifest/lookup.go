package manifest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/model"
)

// systemNamespace is where Knative keeps the operator's ConfigMaps.
const systemNamespace = "knative-eventing"

// lookup is the apis.Lookup of manifest files.
type lookup struct {
	configMaps map[types.NamespacedName]*corev1.ConfigMap
	secrets    map[types.NamespacedName]*corev1.Secret
}

func newLookup() lookup {
	return lookup{map[types.NamespacedName]*corev1.ConfigMap{}, map[types.NamespacedName]*corev1.Secret{}}
}

// addConfigMap also makes it the operator's ConfigMap of that name if it is in
// Knative's namespace or the first of its name: files have no namespace of
// their own, and a gate must apply even without one.
func (l lookup) addConfigMap(cm *corev1.ConfigMap) {
	l.configMaps[types.NamespacedName{Namespace: cm.Namespace, Name: cm.Name}] = cm
	if cm.Namespace == systemNamespace || l.ConfigMap(apis.System, cm.Name) == nil {
		l.configMaps[types.NamespacedName{Namespace: apis.System, Name: cm.Name}] = cm
	}
}

func (l lookup) addSecret(secret *corev1.Secret) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	l.secrets[types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name}] = secret
}

func (l lookup) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return l.configMaps[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (l lookup) Secret(namespace, name string) *corev1.Secret {
	return l.secrets[types.NamespacedName{Namespace: namespace, Name: name}]
}

// IsOperator is always true: whoever starts the process chooses all of its files.
func (lookup) IsOperator(string) bool { return true }

func configMapRef(cm *corev1.ConfigMap) model.Ref {
	return model.Ref{Kind: configMapKind.Kind, Namespace: cm.Namespace, Name: cm.Name}
}
