<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.larder</groupId>
  <artifactId>lettuce-application</artifactId>
  <version>0</version>
  <dependencies>
    <!-- Version 6 never reloads the cluster's layout by default, and Spring Boot 3 uses it. -->
    <dependency>
      <groupId>io.lettuce</groupId>
      <artifactId>lettuce-core</artifactId>
      <version>6.8.1.RELEASE</version>
    </dependency>
  </dependencies>
</project>
