import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.TreeSet;
import java.util.stream.IntStream;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;

/** Estimates pi from random points, and says which executors drew them. */
public class Pi {
    private static final int POINTS = 200_000;

    public static void main(String[] args) {
        int tasks = args.length > 0 ? Integer.parseInt(args[0]) : 8;
        List<Integer> seeds = new ArrayList<>();
        IntStream.range(0, tasks).forEach(seeds::add);
        try (JavaSparkContext spark = new JavaSparkContext()) {
            long inside = 0;
            TreeSet<String> executors = new TreeSet<>();
            for (String[] result : spark.parallelize(seeds, tasks).map(Pi::draw).collect()) {
                inside += Long.parseLong(result[0]);
                executors.add(result[1]);
            }
            System.out.println("pi=" + 4.0 * inside / POINTS / tasks + " executors=" + String.join(",", executors));
        }
    }

    private static String[] draw(int seed) {
        SplittableRandom random = new SplittableRandom(seed);
        long inside = IntStream.range(0, POINTS).filter(i -> Math.hypot(random.nextDouble(), random.nextDouble()) < 1).count();
        return new String[] {Long.toString(inside), SparkEnv.get().executorId()};
    }
}
