import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/** For JUnit 4, which runs the tests of JUnit 3 too. */
public class MendgymJunit4 extends MendgymTests {
    public static void main(String[] none) throws Exception {
        new MendgymJunit4().runAll();
    }

    @Override
    protected void run(final Class<?> holder, final List<String> methods) {
        JUnitCore core = new JUnitCore();
        core.addListener(new Listener(holder));
        Request request = Request.aClass(holder);
        core.run(methods.isEmpty() ? request : request.filterWith(new Filter() {
            @Override
            public boolean shouldRun(Description test) {
                return !test.isTest() || methods.contains(String.valueOf(test.getMethodName()).split("\\[")[0]);
            }

            @Override
            public String describe() {
                return methods.toString();
            }
        }));
    }

    private class Listener extends RunListener {
        private final Class<?> holder;
        private final Set<Description> decided = new HashSet<Description>();

        Listener(Class<?> holder) {
            this.holder = holder;
        }

        @Override
        public synchronized void testStarted(Description test) {
            decided.remove(test);
        }

        @Override
        public synchronized void testFailure(Failure failure) {
            String name = nameOf(failure.getDescription());
            boolean isOfTheClass = name.isEmpty() || name.equals("initializationError");
            decided.add(failure.getDescription());
            result(isOfTheClass ? "" : name, isOfTheClass ? "error" : "failed", failure.getException());
        }

        public synchronized void testAssumptionFailure(Failure failure) {
            testIgnored(failure.getDescription());
        }

        @Override
        public synchronized void testIgnored(Description test) {
            decided.add(test);
            result(nameOf(test), "skipped", null);
        }

        @Override
        public synchronized void testFinished(Description test) {
            if (!decided.contains(test)) {
                result(nameOf(test), "passed", null);
            }
        }

        /** A suite's tests, and those of an inner class, start with their own class's name. */
        private String nameOf(Description test) {
            String owner = test.getClassName();
            if (test.getMethodName() == null) {
                return "";
            }
            String simple = owner.substring(Math.max(owner.lastIndexOf('.'), owner.lastIndexOf('$')) + 1);
            return (owner.equals(holder.getName()) ? "" : simple + ".") + test.getMethodName();
        }
    }
}
