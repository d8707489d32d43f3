import java.io.File;
import java.io.FileWriter;
import java.io.IOException;
import java.io.Writer;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.maven.AbstractMavenLifecycleParticipant;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.model.ConfigurationContainer;
import org.apache.maven.model.Dependency;
import org.apache.maven.model.Plugin;
import org.apache.maven.model.Resource;
import org.apache.maven.project.MavenProject;
import org.codehaus.plexus.util.xml.Xpp3Dom;

/**
 * Takes the plugins that only check or publish out of a Maven build. While the build is recorded, it also adds the
 * task's further dependencies, and has the compiler and the tests start through our recorder.
 */
public class MendgymExtension extends AbstractMavenLifecycleParticipant {
    private static final Pattern NOT_FOR_TESTS = Pattern.compile(
            ".*(enforcer|checkstyle|-rat-|spotless|jacoco|cobertura|animal-sniffer|pmd|spotbugs|findbugs|licen[sc]e"
            + "|japicmp|revapi|clirr|git-commit-id|buildnumber|toolchains|javadoc|formatter|fmt-|javaformat|sortpom"
            + "|impsort|rewrite-|cyclonedx|spdx|forbiddenapis|modernizer|editorconfig|prettier|githook|git-build-hook"
            + "|remote-resources|artifact-plugin|versions-maven|dependency-check|ossindex|sisu-maven).*");

    @Override
    public void afterProjectsRead(MavenSession session) {
        String recorder = System.getenv("MENDGYM_RECORDER");
        for (MavenProject project : session.getProjects()) {
            for (Plugin plugin : new ArrayList<Plugin>(project.getBuildPlugins())) {
                if (NOT_FOR_TESTS.matcher(plugin.getArtifactId()).matches()) {
                    remove(plugin, project);
                } else if (recorder != null) {
                    redirect(plugin, recorder);
                } else if (String.valueOf(plugin.getConfiguration()).contains("javac-with-errorprone")) {
                    set(plugin, "compilerId", "javac", "fork", "true"); // that compiler knows only old JDKs
                }
            }
            if (recorder != null) {
                addDependencies(project, session.getProjects());
                noteResources(project.getBuild().getResources(), project.getBuild().getOutputDirectory(), project);
                noteResources(project.getBuild().getTestResources(), project.getBuild().getTestOutputDirectory(), project);
                note("release", project.getGroupId(), project.getArtifactId(), project.getBuild().getOutputDirectory());
            }
        }
    }

    /** JaCoCo would have set a property that the tests' command line may use. */
    private static void remove(Plugin plugin, MavenProject project) {
        project.getBuild().removePlugin(plugin);
        project.getBuild().flushPluginMap();
        for (ConfigurationContainer holder : holders(plugin)) {
            Xpp3Dom settings = (Xpp3Dom) holder.getConfiguration();
            Xpp3Dom named = settings == null ? null : settings.getChild("propertyName");
            String property = named == null ? "argLine" : named.getValue();
            if (!project.getProperties().containsKey(property)) {
                project.getProperties().setProperty(property, "");
            }
        }
    }

    private static void redirect(Plugin plugin, String recorder) {
        if (plugin.getArtifactId().equals("maven-compiler-plugin")) {
            set(plugin, "compilerId", "javac", "fork", "true", "executable", recorder + "/javac", "failOnWarning", "false");
        } else if (plugin.getArtifactId().equals("maven-surefire-plugin")) {
            set(plugin, "jvm", recorder + "/java", "forkCount", "1", "forkMode", "once", "reuseForks", "true");
            set(plugin, "useManifestOnlyJar", "false", "useSystemClassLoader", "true", "useModulePath", "false");
            set(plugin, "skip", "false", "skipTests", "false", "failIfNoTests", "false", "testFailureIgnore", "true");
        }
    }

    /** Each name is followed by its value. */
    private static void set(Plugin plugin, String... pairs) {
        for (ConfigurationContainer holder : holders(plugin)) {
            Xpp3Dom old = (Xpp3Dom) holder.getConfiguration();
            Xpp3Dom settings = old == null ? new Xpp3Dom("configuration") : new Xpp3Dom(old);
            for (int at = 0; at < pairs.length; at += 2) {
                if (settings.getChild(pairs[at]) == null) {
                    settings.addChild(new Xpp3Dom(pairs[at]));
                }
                settings.getChild(pairs[at]).setValue(pairs[at + 1]);
            }
            holder.setConfiguration(settings);
        }
    }

    private static List<ConfigurationContainer> holders(Plugin plugin) {
        List<ConfigurationContainer> holders = new ArrayList<ConfigurationContainer>(plugin.getExecutions());
        holders.add(plugin);
        return holders;
    }

    /** Each is GROUP:ARTIFACT, and may have :VERSION. The modules of the build are left out. */
    private static void addDependencies(MavenProject project, List<MavenProject> modules) {
        for (String wanted : System.getenv("MENDGYM_ADDED").split(" ")) {
            String[] parts = wanted.split(":");
            if (parts.length < 2 || isModule(parts, modules)) {
                continue;
            }
            Dependency declared = among(project.getDependencies(), parts);
            Dependency managed = project.getDependencyManagement() == null
                    ? null : among(project.getDependencyManagement().getDependencies(), parts);
            String version = parts.length > 2 ? parts[2] : managed == null ? null : managed.getVersion();
            if (version != null && declared == null) {
                declared = new Dependency();
                declared.setGroupId(parts[0]);
                declared.setArtifactId(parts[1]);
                declared.setScope("compile");
                project.getDependencies().add(declared);
            }
            if (version != null) {
                declared.setVersion(version);
            }
        }
    }

    private static boolean isModule(String[] parts, List<MavenProject> modules) {
        for (MavenProject module : modules) {
            if (module.getGroupId().equals(parts[0]) && module.getArtifactId().equals(parts[1])) {
                return true;
            }
        }
        return false;
    }

    private static Dependency among(List<Dependency> dependencies, String[] parts) {
        for (Dependency one : dependencies) {
            if (one.getGroupId().equals(parts[0]) && one.getArtifactId().equals(parts[1])) {
                return one;
            }
        }
        return null;
    }

    private static void noteResources(List<Resource> resources, String output, MavenProject project) {
        for (Resource resource : resources) {
            String folder = project.getBasedir().toPath().resolve(resource.getDirectory()).toString();
            String inner = resource.getTargetPath() == null ? "" : resource.getTargetPath();
            note("resources", folder, new File(output).toPath().resolve(inner).toString());
        }
    }

    private static void note(String... fields) {
        try (Writer record = new FileWriter(System.getenv("MENDGYM_RECORD"), true)) {
            record.write(String.join("\t", fields) + "\n");
        } catch (IOException error) {
            throw new IllegalStateException(error);
        }
    }
}
