import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.UniqueId;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** For JUnit 5 and later, with whatever engines the project has. */
public class MendgymPlatform extends MendgymTests {
    private final Launcher launcher = LauncherFactory.create();

    public static void main(String[] none) throws Exception {
        new MendgymPlatform().runAll();
    }

    @Override
    protected void run(Class<?> holder, List<String> methods) {
        PostDiscoveryFilter chosen = test -> {
            String name = nameOf(test.getUniqueId(), holder).split("\\[")[0];
            boolean isWanted = methods.isEmpty() || methods.contains(name.substring(name.lastIndexOf('.') + 1));
            return FilterResult.includedIf(isWanted || !test.getChildren().isEmpty());
        };
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request();
        launcher.execute(request.selectors(DiscoverySelectors.selectClass(holder)).filters(chosen).build(), new TestExecutionListener() {
            @Override
            public void executionSkipped(TestIdentifier test, String reason) {
                result(nameOf(UniqueId.parse(test.getUniqueId()), holder), "skipped", null);
            }

            @Override
            public void executionFinished(TestIdentifier test, TestExecutionResult ending) {
                String name = nameOf(UniqueId.parse(test.getUniqueId()), holder);
                if (ending.getStatus() == TestExecutionResult.Status.FAILED) {
                    result(name, test.isTest() ? "failed" : "error", ending.getThrowable().orElse(null));
                } else if (test.isTest()) {
                    result(name, ending.getStatus() == TestExecutionResult.Status.ABORTED ? "skipped" : "passed", null);
                }
            }
        });
    }

    /** Such as "Inner.parses[2]". Unlike a displayed name, it holds no value that could change from run to run. */
    private static String nameOf(UniqueId id, Class<?> holder) {
        String owners = "";
        String name = "";
        String cases = "";
        for (UniqueId.Segment segment : id.getSegments()) {
            String value = segment.getValue();
            if (segment.getType().startsWith("nested-class")) {
                owners += value + ".";
            } else if (value.startsWith("#")) {
                cases += "[" + value.substring(1) + "]";
            } else if (segment.getType().equals("test")) { // JUnit 4's, as in "parses[0](org.acme.ParserTest)"
                String owner = value.replaceFirst("(?s)^.*\\(([\\w.$]+)\\)(\\[\\d+\\])?$|^.*$", "$1");
                owners = owner.isEmpty() || owner.equals(holder.getName()) ? "" : owner.replaceFirst(".*[.$]", "") + ".";
                name = owner.isEmpty() ? "" : value.replace("(" + owner + ")", "");
            } else if (value.endsWith(")")) {
                name = value.substring(0, value.indexOf('('));
                String types = value.substring(name.length() + 1, value.length() - 1).replaceAll("[\\w$]+\\.| ", "");
                name += isOverloaded(name, holder) && !types.isEmpty() ? "[" + types + "]" : "";
            }
        }
        return name.isEmpty() ? owners.replaceFirst("\\.$", "") : owners + name + cases;
    }

    /** By annotated methods, since a helper may well share its test's name. */
    private static boolean isOverloaded(String name, Class<?> holder) {
        Method[] methods = holder.getDeclaredMethods();
        return Arrays.stream(methods).filter(one -> one.getName().equals(name) && one.getAnnotations().length > 0).count() > 1;
    }
}
