import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Runs test classes, and prints a line for each result.
 *
 * <p>The first line of the input is the mark that starts each of those lines. Each further one has a class, and may go
 * on with the only methods to run. Fields are parted by tabs.
 */
public abstract class MendgymTests {
    private final PrintStream out = new PrintStream(new FileOutputStream(FileDescriptor.out));
    private String mark;

    protected abstract void run(Class<?> holder, List<String> methods) throws Exception;

    protected final void runAll() throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        mark = input.readLine();
        List<List<String>> requests = new ArrayList<List<String>>();
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            requests.add(Arrays.asList(line.split("\t")));
        }
        for (List<String> request : requests) {
            send("started", request.get(0));
            try {
                run(Class.forName(request.get(0), false, ClassLoader.getSystemClassLoader()), request.subList(1, request.size()));
            } catch (Throwable error) {
                result("", "error", error);
            }
            if (Boolean.getBoolean("mendgym.measures")) {
                send("reached", (String) Class.forName("MendgymCoverage").getMethod("take").invoke(null));
            }
            send("ended");
        }
        Runtime.getRuntime().halt(0); // a test may have left threads running
    }

    /** A name is empty for the whole class. */
    protected final void result(String name, String status, Throwable error) {
        StringWriter trace = new StringWriter();
        if (error != null) {
            error.printStackTrace(new PrintWriter(trace));
        }
        send("result", name, status, trace.toString());
    }

    private synchronized void send(String... fields) {
        StringBuilder line = new StringBuilder("\n" + mark);
        for (String field : fields) {
            line.append('\t');
            for (char letter : field.toCharArray()) {
                boolean isPlain = letter >= ' ' && letter <= '~' && letter != '\\' && letter != '"';
                line.append(isPlain ? String.valueOf(letter) : String.format("\\u%04x", (int) letter));
            }
        }
        out.print(line.append('\n'));
        out.flush();
    }
}
