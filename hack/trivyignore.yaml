misconfigurations: []
